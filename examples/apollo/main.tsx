import { ApolloProvider } from "@apollo/client/react";
import type { FormEvent } from "react";
import { createRoot } from "react-dom/client";
import { connect } from "./client";
import { TaskPage } from "./TaskPage";

// A fragment is never sent to a server. In your own app, ask your back end for a token confined to the task.
const { server, task, token } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function open(event: FormEvent<HTMLFormElement>) {
  event.preventDefault();
  const fields = [...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value).trim()]);
  location.hash = String(new URLSearchParams(fields));
}

addEventListener("hashchange", () => location.reload());

createRoot(document.getElementById("root")!).render(
  server && task && token ? (
    <ApolloProvider client={connect(server.replace(/\/$/, ""), async () => token)}>
      <TaskPage id={task} />
    </ApolloProvider>
  ) : (
    <form onSubmit={open}>
      <h1>Follow a task</h1>
      <label>
        Server <input name="server" type="url" defaultValue="http://127.0.0.1:8000" required />
      </label>
      <label>
        Task ID <input name="task" required />
      </label>
      <label>
        Token <input name="token" type="password" required />
      </label>
      <button>Follow</button>
    </form>
  ),
);
