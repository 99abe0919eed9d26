import type { Connection } from "./connection.js";
import {
  ConversationChangedDocument,
  ConversationTurnsDocument,
  type TurnFragment,
  type TurnsFragment,
} from "./generated/graphql.js";
import { Live } from "./live.js";
import { withStreamed } from "./streamed-text.js";

export interface Conversation {
  /** Oldest first. At first these are the latest 20. */
  turns: TurnFragment[];
  /** Adds the 20 turns before. It is undefined when there are none. */
  loadEarlier: (() => Promise<void>) | undefined;
}

export function watchConversation(connection: Connection, id: string): Live<Conversation> {
  return new Live(async (set, options) => {
    let turns: TurnFragment[] = [];
    let earliestPage: TurnsFragment["pageInfo"] | undefined;
    const publish = () => set({ turns, loadEarlier: earliestPage?.hasPreviousPage ? loadEarlier : undefined });

    async function loadEarlier() {
      const page = earliestPage;
      const variables = { id, last: 20, before: page?.startCursor };
      const earlier = (await connection.request(ConversationTurnsDocument, variables, true)).conversation?.turns;
      if (page !== earliestPage) return; // A reset, or a second click, came first.
      earliestPage = earlier?.pageInfo;
      turns = merged(earlier?.nodes ?? [], turns);
      publish();
    }

    const variables: { id: string; after?: string } = { id };
    const updates = connection.subscribe(ConversationChangedDocument, variables, options);
    for await (const { conversationChanged: update } of updates) {
      variables.after = update.cursor;
      if (update.reset) {
        turns = update.conversation?.turns.nodes ?? [];
        earliestPage = update.conversation?.turns.pageInfo;
      } else if (update.turn) {
        turns = merged(turns, [update.turn]);
      } else {
        turns = turns.map((turn) =>
          turn.id === update.turnId ? { ...turn, task: withStreamed(turn.task, update.chunks, update.progress) } : turn,
        );
      }
      publish();
    }
  });
}

/** Both lists as one, in order. A turn that is in both comes from `preferred`. */
function merged(turns: TurnFragment[], preferred: TurnFragment[]) {
  const byId = new Map([...turns, ...preferred].map((turn) => [turn.id, turn]));
  return [...byId.values()].sort((first, second) => (first.position < second.position ? -1 : 1));
}
