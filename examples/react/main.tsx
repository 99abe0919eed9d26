import { ConsigneProvider, useConversation } from "@consigne/client/react";
import { StrictMode, type ReactNode } from "react";
import { createRoot } from "react-dom/client";
import { AiSdkChat, transport } from "./AiSdkChat";
import { Chat } from "./Chat";
import { client } from "./client";
import { Inbox } from "./Inbox";
import { TaskView } from "./TaskView";

function Panel({ name, children }: { name: string; children: ReactNode }) {
  return (
    <section aria-label={name}>
      <h2>{name}</h2>
      {children}
    </section>
  );
}

function LatestTask({ conversationId }: { conversationId: string }) {
  const latest = useConversation(conversationId, "assistant").turns.at(-1);
  return latest && <TaskView id={latest.id} />;
}

const history = await transport.loadMessages("with-ai-sdk");

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <ConsigneProvider client={client}>
      <Panel name="useConversation">
        <Chat id="with-hooks" />
      </Panel>
      <Panel name="useTask">
        <LatestTask conversationId="with-hooks" />
      </Panel>
      <Panel name="useInbox">
        <Inbox />
      </Panel>
      <Panel name="useChat">
        <AiSdkChat id="with-ai-sdk" history={history} />
      </Panel>
    </ConsigneProvider>
  </StrictMode>,
);
