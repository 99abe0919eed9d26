export { Client, type WithFiles } from "./client.js";
export type { ClientOptions, Document, SubscribeOptions } from "./connection.js";
export { ConsigneError, Refusal } from "./errors.js";
export type * as Schema from "./generated/graphql.js";
export type { TaskFragment as Task, TurnFragment as Turn, WaitFragment as Wait } from "./generated/graphql.js";
export type { Live, LiveState } from "./live.js";
export { answerOf, answerParts, type LiveTask } from "./streamed-text.js";
export type { Conversation } from "./watch-conversation.js";
