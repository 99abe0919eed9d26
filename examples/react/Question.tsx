import type { Wait } from "@consigne/client";
import { useClient } from "@consigne/client/react";
import { useState } from "react";

export function Question({ wait }: { wait: Wait }) {
  const client = useClient();
  const [problem, setProblem] = useState("");
  if (wait.__typename !== "QuestionWait" || !wait.viewerCanResolve) return <p>{wait.reason}</p>;

  const answer = (choice: string) => client.answerQuestion(wait.id, choice).catch((error) => setProblem(error.message));
  return (
    <fieldset>
      <legend>{wait.question}</legend>
      {wait.choices?.map((choice) => (
        <button key={choice} onClick={() => answer(choice)}>
          {choice}
        </button>
      ))}
      {problem && <p role="alert">{problem}</p>}
    </fieldset>
  );
}
