// Uses a server through Apollo Client and urql with persisted queries, and prints what each sent and got as JSON.
import { createHash } from "node:crypto";
import { ApolloClient, HttpLink, InMemoryCache, gql } from "@apollo/client";
import { PersistedQueryLink } from "@apollo/client/link/persisted-queries";
import { Client, fetchExchange } from "@urql/core";
import { persistedExchange } from "@urql/exchange-persisted";

const [url, token] = process.argv.slice(2);
const headers = { authorization: `Bearer ${token}` };
const sha256 = async (text) => createHash("sha256").update(text).digest("hex");

function apollo(fetch, byGet) {
  const persisted = new PersistedQueryLink({ sha256, useGETForHashedQueries: byGet });
  const link = persisted.concat(new HttpLink({ uri: url, headers, fetch }));
  const client = new ApolloClient({ link, cache: new InMemoryCache() });
  return {
    query: (text, variables) => client.query({ query: gql(text), variables, fetchPolicy: "no-cache" }),
    mutate: (text, variables) => client.mutate({ mutation: gql(text), variables, fetchPolicy: "no-cache" }),
  };
}

function urql(fetch, byGet) {
  const options = { generateHash: sha256, preferGetForPersistedQueries: byGet, enableForMutation: true };
  const exchanges = [persistedExchange(options), fetchExchange];
  const client = new Client({ url, fetch, fetchOptions: { headers }, preferGetMethod: byGet, exchanges });
  return {
    query: (text, variables) => client.query(text, variables).toPromise(),
    mutate: (text, variables) => client.mutation(text, variables).toPromise(),
  };
}

const report = {};
for (const [name, connect, byGet] of [
  ["apolloPost", apollo, false],
  ["apolloGet", apollo, true],
  ["urqlPost", urql, false],
  ["urqlGet", urql, true],
]) {
  const sent = [];
  const client = connect((address, options) => {
    const query = options.body ? JSON.parse(options.body).query : new URL(address).searchParams.get("query");
    sent.push(`${options.method} ${query ? "text" : "hash"}`);
    return fetch(address, options);
  }, byGet);
  const create = `mutation ${name}($input: TaskCreateInput!) { taskCreate(input: $input) { task { id } } }`;
  const created = await client.mutate(create, { input: { agent: "echo", request: `${name} é & +` } });
  const titles = [];
  for (let time = 0; time < 2; time++) {
    const variables = { id: created.data.taskCreate.task.id };
    titles.push((await client.query(`query ${name}($id: ID!) { task(id: $id) { title } }`, variables)).data.task.title);
  }
  report[name] = { sent, titles };
}
console.log(JSON.stringify(report));
