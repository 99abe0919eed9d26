import { useQuery, useSubscription } from "@apollo/client/react";
import { useEffect } from "react";
import { graphql } from "./generated";
import { Question } from "./Question";

const SNAPSHOT = graphql(`
  query Snapshot($id: ID!) {
    task(id: $id) { id cursor progress(last: 1000, descendants: true) { cursor text } }
  }
`);

const PROGRESS = graphql(`
  subscription Progress($id: ID!, $after: String) {
    taskProgress(taskId: $id, after: $after) { cursor text }
  }
`);

const STANDING = graphql(`
  subscription Standing($id: ID!) {
    taskChanged(taskId: $id) {
      id title state
      outcome { summary }
      waits { __typename id reason ... on QuestionWait { question choices } }
    }
  }
`);

export function TaskPage({ id }: { id: string }) {
  const { data: snapshot, error, subscribeToMore } = useQuery(SNAPSHOT, { variables: { id } });
  const task = useSubscription(STANDING, { variables: { id } }).data?.taskChanged;
  const after = snapshot?.task?.cursor;

  // The snapshot's messages stop at its cursor, and the subscription starts there.
  useEffect(() => {
    if (!after) return;
    return subscribeToMore({
      document: PROGRESS,
      variables: { id, after },
      updateQuery: (_, { complete, previousData, subscriptionData }) => {
        if (!complete || !previousData.task) return;
        const progress = [...previousData.task.progress, subscriptionData.data.taskProgress];
        return { task: { ...previousData.task, progress } };
      },
    });
  }, [id, after, subscribeToMore]);

  if (error) return <p role="alert">{error.message}</p>;
  if (snapshot?.task === null) return <p role="alert">There is no such task.</p>;
  if (!snapshot?.task || !task) return <p role="status">Connecting…</p>;
  return (
    <>
      <h1>{task.title}</h1>
      <p role="status">
        {task.state}
        {task.outcome && `: ${task.outcome.summary}`}
      </p>
      {task.waits.map((wait) =>
        wait.__typename === "QuestionWait" ? <Question key={wait.id} {...wait} /> : <p key={wait.id}>{wait.reason}</p>,
      )}
      <ol>
        {snapshot.task.progress.map(({ cursor, text }) => (
          <li key={cursor} className="message">
            {text}
          </li>
        ))}
      </ol>
    </>
  );
}
