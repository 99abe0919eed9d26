import { useState, type FormEvent } from "react";

/** Keeps what was typed until `onSend` has succeeded. */
export function MessageBox({ onSend }: { onSend: (text: string, files: FileList) => unknown }) {
  const [sending, setSending] = useState(false);
  const [problem, setProblem] = useState("");

  async function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = event.currentTarget;
    setSending(true);
    try {
      await onSend(form.text.value, form.attachments.files);
      form.reset();
      setProblem("");
    } catch (error) {
      setProblem((error as Error).message);
    } finally {
      setSending(false);
    }
  }

  return (
    <form onSubmit={submit}>
      <input name="text" aria-label="Message" required /> <button disabled={sending}>Send</button>
      <input name="attachments" aria-label="Attachments" type="file" multiple />
      {problem && <p role="alert">{problem}</p>}
    </form>
  );
}
