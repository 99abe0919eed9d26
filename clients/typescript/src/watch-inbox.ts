import type { Connection, SubscribeOptions } from "./connection.js";
import { InboxDocument, WaitsChangedDocument, type WaitFragment, type WaitKind } from "./generated/graphql.js";
import { Live } from "./live.js";

export function watchInbox(connection: Connection, kinds: WaitKind[]): Live<WaitFragment[]> {
  return new Live(async (set, options) => {
    let open = new Map<string, WaitFragment>();
    for await (const { waitsChanged } of connection.subscribe(WaitsChangedDocument, { kinds }, options)) {
      // Each connection starts with an empty message. What changes during the query comes in the next ones.
      if (!waitsChanged.length) open = await openWaits(connection, kinds, options);
      for (const wait of waitsChanged) {
        if (wait.state === "OPEN") open.set(wait.id, wait);
        else open.delete(wait.id);
      }
      set([...open.values()].sort((first, second) => Date.parse(first.since) - Date.parse(second.since)));
    }
  });
}

async function openWaits(connection: Connection, kinds: WaitKind[], options: SubscribeOptions) {
  const open = new Map<string, WaitFragment>();
  let after: string | null | undefined;
  do {
    const page = (await connection.read(InboxDocument, { kinds, after }, options))?.waits;
    for (const wait of page?.nodes ?? []) open.set(wait.id, wait);
    after = page?.pageInfo.hasNextPage ? page.pageInfo.endCursor : null;
  } while (after);
  return open;
}
