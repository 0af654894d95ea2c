/** What passes between the extension and its panel. */

import type { DifferenceAnswer, Event, Failure, Mode } from "../protocol";

/** One item of the completion menu. Its text replaces what has been typed, from the `@` or `/` on. */
export interface Completion {
  text: string;
  label: string;
  description?: string;
}

export type ToPanel =
  | { kind: "conversation"; events: Event[]; state: string }
  | { kind: "event"; event: Event }
  | { kind: "failure"; failure: Failure }
  | { kind: "remedies"; code: string; labels: string[] }
  | { kind: "terms"; text: string; hasModel: boolean }
  | { kind: "place"; label: string }
  | { kind: "completions"; typed: string; completions: Completion[] }
  | { kind: "compose"; text?: string; traceback?: boolean };

export type FromPanel =
  | { kind: "ready" }
  | { kind: "focus"; hasFocus: boolean }
  | { kind: "send"; text?: string; mode?: Mode; withPlace?: boolean; traceback?: boolean }
  | { kind: "answer"; id: string; answer?: string; words?: string }
  | { kind: "review"; id: string; path?: string; decision?: "accept" | "reject" }
  | { kind: "difference"; id: string; answer: DifferenceAnswer; difference: number }
  | { kind: "undo" | "commit"; id: string }
  | { kind: "open"; path: string; line?: number }
  | { kind: "complete"; typed: string }
  | { kind: "remedy"; code: string; label: string }
  | { kind: "action"; name: "stop" | "fixAll" | "checkChanges" | "history" | "setKey" };

export type Post = (message: FromPanel) => void;
