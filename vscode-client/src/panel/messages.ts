/** What passes between the extension and its panel. */

import type { DifferenceAnswer, Event, Failure, Mode } from "../protocol";

/** One item of the completion menu. Its text replaces what has been typed, from the `@` or `/` on. */
export interface Completion {
  text: string;
  label: string;
  description?: string;
}

/** A message as the user has typed it. With no text, work that was cut off goes on. */
export interface Typed {
  text?: string;
  mode?: Mode;
  withPlace?: boolean;
  traceback?: boolean;
}

export type ToPanel =
  | { kind: "conversation"; events: Event[]; state: string }
  | { kind: "event"; event: Event }
  | { kind: "edited"; ids: string[] }
  | { kind: "failure"; failure: Failure }
  | { kind: "remedies"; code: string; labels: string[] }
  | { kind: "terms"; text: string; hasModel: boolean }
  | { kind: "place"; label: string }
  | { kind: "completions"; typed: string; completions: Completion[] }
  | { kind: "note" | "insert"; text: string }
  | { kind: "commit"; id?: string; message: string }
  | { kind: "committed"; isDone: boolean }
  | { kind: "compose"; text?: string; mode?: Mode; traceback?: boolean };

export type FromPanel =
  | { kind: "ready" }
  | { kind: "focus"; hasFocus: boolean }
  | ({ kind: "send" } & Typed)
  | { kind: "command"; text: string }
  | { kind: "rewind"; number: number }
  | { kind: "image"; data: string }
  | { kind: "files"; uris: string[] }
  | { kind: "answer"; id: string; answer?: string; words?: string }
  | { kind: "review"; id: string; path?: string; decision?: "accept" | "reject" }
  | { kind: "difference"; id: string; answer: DifferenceAnswer; difference: number }
  | { kind: "undo" | "editCommit" | "update"; id: string }
  | { kind: "commit"; id?: string; text: string }
  | { kind: "open"; path: string; line?: number }
  | { kind: "complete"; typed: string }
  | { kind: "remedy"; code: string; label: string }
  | { kind: "action"; name: "stop" | "fixAll" | "checkChanges" | "history" | "draft" | "setKey" | "useEditorModel" };

export type Post = (message: FromPanel) => void;
