import { ApolloClient, ApolloLink, InMemoryCache } from "@apollo/client";
import { GraphQLWsLink } from "@apollo/client/link/subscriptions";
import { createClient } from "graphql-ws";
import { tap } from "rxjs";

// graphql-ws sends the same variables object again when it reconnects, so keep its cursor current.
const resume = new ApolloLink((operation, forward) => {
  const variables = (operation.variables = { ...operation.variables });
  return forward(operation).pipe(
    tap(({ data }) => {
      const latest = (data?.taskEvents ?? data?.taskProgress) as { cursor?: string } | undefined;
      if (latest?.cursor) variables.after = latest.cursor;
    }),
  );
});

export function connect(server: string, getToken: () => Promise<string>) {
  const socket = createClient({
    url: `${server.replace(/^http/, "ws")}/graphql`,
    connectionParams: async () => ({ authorization: `Bearer ${await getToken()}` }),
    shouldRetry: () => true,
    retryAttempts: Infinity,
    retryWait: () => new Promise((resolve) => setTimeout(resolve, 500 + Math.random() * 1000)),
  });
  return new ApolloClient({ link: resume.concat(new GraphQLWsLink(socket)), cache: new InMemoryCache() });
}
