import { Client } from "@consigne/client";

export const client = new Client({
  url: "/agents",
  // The client calls this again when the token expires.
  token: async () => {
    const response = await fetch("/token", { method: "POST" });
    if (!response.ok) throw new Error(`The back end answered HTTP ${response.status}.`);
    return response.text();
  },
});
