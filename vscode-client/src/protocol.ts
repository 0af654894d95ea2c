/** The server's custom methods, as docs/dev/protocol.md describes them: the generated types, and some built on those. */

import type { Difference, Event, ReviewParams, Started, Verdict } from "./protocol.generated";

export * from "./protocol.generated";

export type Mode = Started["mode"];

export type EventOf<T extends Event["type"]> = Extract<Event, { type: T }>;

export type Decision = Omit<ReviewParams, "id">;

/** A file, and lines in it counted from 1. */
export interface Place {
  uri?: string;
  first?: number;
  last?: number;
}

/** What a command can be given besides a place. */
export interface Options {
  id?: string;
  tests?: string[];
  text?: string;
  checkpoint?: boolean;
  bisect?: boolean;
  fix?: boolean;
  base?: string;
  difference?: number;
}

/** The server's commands that answer a difference in behaviour. */
export type DifferenceAnswer = "keepOldBehaviour" | "addAsTest";

/** Whether the tests and the comparison of behaviour have both ended. */
export function isFinal({ is_provisional, is_comparing }: Verdict): boolean {
  return !is_provisional && !is_comparing;
}

export function unexpectedIn({ behaviour }: Verdict): Difference[] {
  return (behaviour?.sections ?? []).flatMap(({ differences }) => differences).filter(({ expected }) => !expected);
}

export function labelOf({ status, is_provisional, is_partly_fixed }: Verdict): string {
  if (is_provisional) return "still being checked";
  return is_partly_fixed ? "partly fixed" : status;
}

/** The status whose colour and icon a verdict takes. Progress that breaks nothing is not shown as an error. */
export function appearanceOf({ status, is_partly_fixed }: Verdict): Verdict["status"] {
  return is_partly_fixed ? "inconclusive" : status;
}

/** Return the conversation of a proposal or a question. */
export function conversationOf(id: string): string {
  return id.split(".")[0] ?? id;
}

/** Return a command as the user would type it. It is for showing, and no shell is given it. */
export function commandLine(words: string[]): string {
  return words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

export function isAccepted(status: EventOf<"ProposalResolved">["status"]): boolean {
  return status === "accepted" || status === "partly accepted";
}
