/** Asks for a token. */

import { session, signIn, tokenInLink } from "../api/session.js";
import { h } from "../ui/dom.js";
import { field, form, input } from "../ui/form.js";

/** @param {FormData} data */
async function submit(data) {
  const pasted = String(data.get("token")).trim();
  signIn(tokenInLink(pasted) ?? pasted.replace(/^Bearer\s+/i, ""));
}

/** @returns {import("../main.js").Page} */
export const signInPage = () => ({
  title: () => "Sign in",
  view: () =>
    h(
      ".sign-in.stack",
      h("img", { src: "console/icon.svg", alt: "" }),
      h("h1", "Sign in to Consigne"),
      h("p.quiet", "Follow the link that ", h("code", "consigne serve"), " prints when it starts, or paste a token."),
      session.notice && h("p.problem", { role: "alert" }, session.notice),
      form(
        submit,
        field("Token", input("token", { type: "password", required: true, autofocus: true })),
        h("button.button.primary", "Sign in"),
      ),
    ),
});
