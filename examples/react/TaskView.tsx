import { useTask } from "@consigne/client/react";

export function TaskView({ id }: { id: string }) {
  const { task, text, error } = useTask(id);
  if (!task || error) return <p>{error?.message ?? "Loading…"}</p>;
  return (
    <article>
      <p className="message">
        {task.title}: {task.state}
      </p>
      <p className="answer">{text}</p>
      <p>{task.progress.at(-1)?.text}</p>
    </article>
  );
}
