import type { UserErrorFragment } from "./generated/graphql.js";

/**
 * A request that could not be carried out. `code` is that of the GraphQL error, such as NOT_FOUND or UNAUTHENTICATED.
 * It is UNAVAILABLE if the server stayed away for as long as the client retries.
 */
export class ConsigneError extends Error {
  override name = "ConsigneError";
  /** Set if a mutation may have been saved. Repeating the call with this key cannot act twice. */
  idempotencyKey?: string;

  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** A mutation was refused, and changed nothing. The message is written for a person. */
export class Refusal extends ConsigneError {
  override name = "Refusal";
  /** The path to the argument at fault. */
  readonly field: string[] | null;
  /** The ids of what stands in the way. */
  readonly blockers: string[];

  constructor({ code, message, field, blockers }: UserErrorFragment) {
    super(code, message);
    this.field = field ?? null;
    this.blockers = blockers;
  }
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof ConsigneError && error.code === code;
}

export interface Reply {
  data?: unknown;
  errors?: readonly { message: string; extensions?: { code?: unknown } }[];
}

/** The data of a GraphQL reply. If it has errors, the first one is thrown. */
export function dataOf<Data>({ data, errors }: Reply): Data {
  if (errors?.length) throw new ConsigneError(String(errors[0].extensions?.code ?? "INTERNAL"), errors[0].message);
  return data as Data;
}
