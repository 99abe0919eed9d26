import { useMutation } from "@apollo/client/react";
import type { FormEvent } from "react";
import { graphql } from "./generated";

const ANSWER = graphql(`
  mutation Answer($id: ID!, $answer: JSON!) {
    questionAnswer(waitId: $id, answer: $answer) { userErrors { message } }
  }
`);

export function Question({ id, question, choices }: { id: string; question: string; choices?: string[] | null }) {
  const [answer, { data, error, loading }] = useMutation(ANSWER, { errorPolicy: "all" });

  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    answer({ variables: { id, answer: new FormData(event.currentTarget).get("answer") } });
  }

  return (
    <form onSubmit={submit}>
      <label>
        {question}
        {choices ? (
          <select name="answer">
            {choices.map((choice) => (
              <option key={choice} value={choice}>
                {choice}
              </option>
            ))}
          </select>
        ) : (
          <input name="answer" required />
        )}
      </label>
      <button disabled={loading}>Answer</button>
      {/* A refusal is data, not an error. */}
      <p role="alert">{error?.message ?? data?.questionAnswer.userErrors[0]?.message}</p>
    </form>
  );
}
