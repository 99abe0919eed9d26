"use client";

import { createContext, createElement, useContext, useMemo, useSyncExternalStore, type ReactNode } from "react";
import type { Client, WithFiles } from "./client.js";
import type { MessageSendInput, WaitKind } from "./generated/graphql.js";
import { LOADING, type Live, type LiveState } from "./live.js";
import { answerOf } from "./streamed-text.js";

const ClientContext = createContext<Client | null>(null);
const NOTHING: never[] = [];
const IDLE = { subscribe: () => () => {}, get: () => LOADING };

/** Gives the hooks below their client. Make the client once, outside any component. */
export function ConsigneProvider({ client, children }: { client: Client; children?: ReactNode }): ReactNode {
  return createElement(ClientContext.Provider, { value: client }, children);
}

/** The client, for mutations such as `answerQuestion`. */
export function useClient(): Client {
  const client = useContext(ClientContext);
  if (!client) throw new Error("Consigne's hooks need a <ConsigneProvider client={...}> above them.");
  return client;
}

/** Follows a task. `text` is its answer so far. With no id, it does nothing. */
export function useTask(id: string | null | undefined) {
  const client = useClient();
  const { data: task, ...status } = useLive(useMemo(() => (id ? client.watchTask(id) : null), [client, id]));
  const text = useMemo(() => (task ? answerOf(task) : ""), [task]);
  return { task, text, ...status, loading: Boolean(id) && status.loading };
}

/** Follows the open waits of all the tasks that the token sees: by default questions, approvals and verifications. */
export function useInbox(kinds?: WaitKind[]) {
  const client = useClient();
  const { data, ...status } = useLive(useMemo(() => client.watchInbox(kinds), [client, kinds?.join()]));
  return { waits: data ?? NOTHING, ...status };
}

/** Follows a conversation. `send` adds a message for the agent, whose turn then appears in `turns`. */
export function useConversation(id: string, agent: string) {
  const client = useClient();
  const { data, ...status } = useLive(useMemo(() => client.watchConversation(id), [client, id]));
  const send = useMemo(
    () =>
      (text: string, options: Partial<WithFiles<Omit<MessageSendInput, "conversationId" | "text">>> = {}) =>
        client.sendMessage({ agent, ...options, conversationId: id, text }),
    [client, id, agent],
  );
  return { turns: data?.turns ?? NOTHING, loadEarlier: data?.loadEarlier, send, ...status };
}

function useLive<Data>(live: Live<Data> | null) {
  const { subscribe, get } = live ?? IDLE;
  const state = useSyncExternalStore<LiveState<Data>>(subscribe, get, IDLE.get);
  return { ...state, loading: state.data === undefined && !state.error };
}
