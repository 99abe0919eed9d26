const TOKEN_KEY = "consigne.token"; // The console reads the same key.
const container = document.getElementById("graphiql");
const url = location.origin + location.pathname;

function signIn() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    localStorage.setItem(TOKEN_KEY, given);
    history.replaceState(null, "", url);
  }
  return { authorization: `Bearer ${localStorage.getItem(TOKEN_KEY) ?? ""}` };
}

// A header typed in GraphiQL's editor takes the place of ours, however it is spelled.
function withTyped(headers, typed) {
  return { ...headers, ...Object.fromEntries(new Headers(typed ?? {})) };
}

async function ask(query, headers) {
  const body = JSON.stringify({ query });
  return (await fetch(url, { method: "POST", headers: { ...headers, "content-type": "application/json" }, body })).json();
}

// The examples name no task, so that they run as they are: `$newestTask` is filled in unless it is given.
async function withNewestTask(params, headers) {
  if (!params.query.includes("$newestTask") || params.variables?.newestTask) return params;
  const { data } = await ask("{ tasks(first: 1, filter: {rootsOnly: true}) { nodes { id } } }", headers);
  const newestTask = data?.tasks.nodes[0]?.id;
  return newestTask && { ...params, variables: { ...params.variables, newestTask } };
}

async function start() {
  const signedIn = signIn();
  const { data, errors } = await ask("{ agents { name } }", signedIn);
  if (!data) throw new Error(`${errors[0].message} Open the link that “consigne serve” printed, or sign in to the console.`);
  if (!window.GraphiQL) throw new Error("GraphiQL could not be loaded from unpkg.com.");

  const agents = data.agents.map((agent) => agent.name);
  const agent = agents.includes("bundle") ? "bundle" : (agents[0] ?? "bundle");
  const examples = await (await fetch("graphiql/examples.graphql")).text();
  const defaultTabs = examples
    .replace('"bundle"', () => JSON.stringify(agent))
    .split("\n\n\n")
    .map((query) => ({ query }));

  const subscriptionUrl = url.replace(/^http/, "ws");
  const send = GraphiQL.createFetcher({ url, subscriptionUrl, enableIncrementalDelivery: false });
  const fetcher = async (params, options) => {
    const headers = withTyped(signedIn, options?.headers);
    const filled = await withNewestTask(params, headers);
    if (!filled) return { errors: [{ message: "There is no task yet. Run CreateTask first." }] };
    return send(filled, { ...options, headers });
  };
  const page = React.createElement(GraphiQL, { fetcher, defaultTabs, defaultQuery: defaultTabs[0].query });
  ReactDOM.createRoot(container).render(page);
}

addEventListener("hashchange", () => location.reload());
start().catch((error) => {
  container.firstElementChild.textContent = error.message;
});
