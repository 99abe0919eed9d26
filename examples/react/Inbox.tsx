import { useInbox } from "@consigne/client/react";
import { Question } from "./Question";

export function Inbox() {
  const { waits, loading } = useInbox();
  if (!loading && !waits.length) return <p>Nothing is waiting for you.</p>;
  return waits.map((wait) => <Question key={wait.id} wait={wait} />);
}
