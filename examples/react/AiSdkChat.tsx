import { useChat } from "@ai-sdk/react";
import { ConsigneChatTransport, type ConsigneMessage } from "@consigne/client/ai-sdk";
import { client } from "./client";
import { MessageBox } from "./MessageBox";
import { Question } from "./Question";

export const transport = new ConsigneChatTransport({ client, agent: "assistant" });

/** `history` comes from `await transport.loadMessages(id)`. */
export function AiSdkChat({ id, history }: { id: string; history: ConsigneMessage[] }) {
  const { messages, sendMessage, error } = useChat({ id, messages: history, transport, resume: true });
  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <div key={id} className={role === "user" ? "message" : "answer"}>
          {parts.map((part, index) => {
            if (part.type === "text") return <p key={index}>{part.text}</p>;
            if (part.type === "data-task") return part.data.waits.map((wait) => <Question key={wait.id} wait={wait} />);
          })}
        </div>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <MessageBox onSend={(text, files) => void sendMessage({ text, files })} />
    </>
  );
}
