import { answerOf } from "@consigne/client";
import { useConversation } from "@consigne/client/react";
import { MessageBox } from "./MessageBox";
import { Question } from "./Question";

export function Chat({ id }: { id: string }) {
  const { turns, send, loadEarlier, connected, error } = useConversation(id, "assistant");
  return (
    <>
      {loadEarlier && <button onClick={loadEarlier}>Show earlier messages</button>}
      {turns.map((turn) => (
        <article key={turn.id}>
          <p className="message">{turn.text}</p>
          <p className="answer">{turn.task.failure?.message ?? answerOf(turn.task)}</p>
          {turn.waits.map((wait) => (
            <Question key={wait.id} wait={wait} />
          ))}
        </article>
      ))}
      <p role="status">{error?.message ?? (connected ? "" : "Connecting…")}</p>
      <MessageBox onSend={(text, files) => send(text, { files })} />
    </>
  );
}
