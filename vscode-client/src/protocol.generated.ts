// Generated from server/proofmend/lsp/protocol.py and event_encoding.py. Do not edit it.
// To make it again, run: .venvs/dev/bin/python vscode-client/generate_protocol.py

export const PROTOCOL = 5;

/** The parameters and the result of each request. */
export interface Requests {
  handshake: [Handshake, HandshakeResult];
  project: [ProjectParams, ProjectInfo];
  waiting: [ProjectParams, WaitingProposals];
  send: [SendParams, SendResult];
  answer: [AnswerParams, ConversationRef];
  replay: [ConversationRef, Replay];
  review: [ReviewParams, ReviewState];
  draft: [ConversationRef, DraftSoFar];
  revise: [ReviseParams, ConversationRef];
  commitMessage: [CommitMessageParams, CommitMessage];
  attach: [AttachParams, Attachment];
  complete: [CompletionParams, Completions];
  slashCommands: [CompletionParams, SlashCommandList];
  modelPart: [ModelPart, Empty];
}

export type Event =
  | Started
  | Resumed
  | MessageQueued
  | MessageDequeued
  | Rewound
  | CommandRan
  | Step
  | Progress
  | Notice
  | Streamed
  | Retrying
  | Replied
  | UsageRecorded
  | Compacted
  | ToolCalled
  | ToolReturned
  | TodosUpdated
  | Asked
  | QuestionAnswered
  | Proposed
  | Offered
  | ProposalVerdictUpdated
  | ProposalResolved
  | PartialAcceptVerified
  | UpdateCommandOffered
  | Committed
  | Finished
  | Stopped
  | TurnEnded;

export interface AnswerParams {
  id: string;
  answer?: string;
  words?: string;
}

export interface Asked {
  type: "Asked";
  id: string;
  text: string;
  choices: string[];
  in_words: string;
}

export interface AttachParams {
  data?: string;
}

export interface Attachment {
  mention: string;
}

export interface CommandRan {
  type: "CommandRan";
  command: string;
  headline: string;
  output: string;
}

export interface CommitMessage {
  message: string;
}

export interface CommitMessageParams {
  id?: string;
  uri?: string;
}

export interface Committed {
  type: "Committed";
  id: string;
  text: string;
}

export interface Compacted {
  type: "Compacted";
}

export interface CompletionParams {
  text: string;
  uri?: string;
}

export interface Completions {
  mentions: string[];
}

export interface ConversationRef {
  conversation: string;
}

export interface ConversationSummary {
  id: string;
  time: string;
  title: string;
  state: string;
  verdict: string | null;
  calls: number;
  estimated_cost: number;
  editor_calls: number;
}

export interface DraftFile {
  path: string;
  change: "modified" | "added" | "deleted" | "moved";
  moved_from: string | null;
  old: string;
  new: string;
}

export interface DraftSoFar {
  root: string;
  files: DraftFile[];
}

export interface EditorModel {
  id: string;
  name: string;
  max_input_tokens: number;
  takes_images: boolean;
}

export type Empty = Record<string, never>;

export interface Finished {
  type: "Finished";
  summary: string;
  halted: string;
  verdict: Verdict | null;
  advice: string;
}

export interface Handshake {
  protocol: number;
  has_models?: boolean;
}

export interface HandshakeResult {
  protocol: number;
  version: string;
}

export interface MenuChoice {
  label: string;
  detail: string;
  text: string;
}

export interface MessageDequeued {
  type: "MessageDequeued";
  id: string;
  text: string;
  was_sent: boolean;
}

export interface MessageQueued {
  type: "MessageQueued";
  id: string;
  text: string;
}

export interface ModelCall {
  id: string;
  request: RelayedRequest;
}

export interface ModelCallResult {
  outcome: RelayedOutcome;
}

export interface ModelList {
  models: EditorModel[];
}

export interface ModelPart {
  id: string;
  part?: RelayedText | RelayedCall;
}

export interface Notice {
  type: "Notice";
  text: string;
}

export interface Offered {
  type: "Offered";
  id: string;
}

export interface PartialAcceptVerified {
  type: "PartialAcceptVerified";
  id: string;
  verdict: Verdict;
}

export interface PlacedDifference {
  difference: Difference;
  line: number;
  old_line: number;
}

export interface Progress {
  type: "Progress";
  done: number;
  total: number;
}

export interface ProjectInfo {
  root: string;
  model: string | null;
  max_cost: number;
  max_steps: number;
  conversations: ConversationSummary[];
  waiting: WaitingProposal[];
}

export interface ProjectParams {
  uri?: string;
}

export interface ProposalResolved {
  type: "ProposalResolved";
  id: string;
  status: ProposalStatus;
  reason: string;
}

export type ProposalStatus = "proposed" | "accepted" | "partly accepted" | "sent" | "rejected" | "replaced" | "withdrawn" | "undone";

export interface ProposalVerdictUpdated {
  type: "ProposalVerdictUpdated";
  id: string;
  verdict: Verdict;
}

export interface Proposed {
  type: "Proposed";
  id: string;
  summary: string;
  verdict: Verdict;
  files: string[];
  is_users_own: boolean;
  edited: string[];
}

export interface QuestionAnswered {
  type: "QuestionAnswered";
  id: string;
  answer: string;
  words: string;
}

export interface RelayFailure {
  code: string;
  message: string;
}

export interface RelayedCall {
  id: string;
  name: string;
  arguments: Record<string, unknown>;
  kind: "call";
}

export interface RelayedImage {
  media_type: string;
  base64: string;
  kind: "image";
}

export interface RelayedMessage {
  role: "user" | "assistant";
  parts: (RelayedText | RelayedImage | RelayedCall | RelayedResult)[];
}

export interface RelayedOutcome {
  input_tokens: number;
  output_tokens: number;
  failure?: RelayFailure;
}

export interface RelayedRequest {
  model: string;
  messages: RelayedMessage[];
  tools: RelayedTool[];
}

export interface RelayedResult {
  call: string;
  text: string;
  kind: "result";
}

export interface RelayedText {
  text: string;
  kind: "text";
}

export interface RelayedTool {
  name: string;
  description: string;
  input_schema: Record<string, unknown>;
}

export interface Replay {
  events: Event[];
  state: string;
}

export interface Replied {
  type: "Replied";
  text: string;
  thinking: string;
}

export interface Resumed {
  type: "Resumed";
}

export interface Retrying {
  type: "Retrying";
  reason: string;
}

export interface ReviewParams {
  id: string;
  decision?: "accept" | "reject";
  path?: string;
  line?: number;
  on_old_side?: boolean;
}

export interface ReviewState {
  id: string;
  root: string;
  summary: string;
  verdict: Verdict;
  cost: string;
  files: ReviewedFile[];
  accepted: number;
  rejected: number;
  accepted_files: string[];
}

export interface ReviewedFile {
  path: string;
  change: "modified" | "added" | "deleted" | "moved";
  moved_from: string | null;
  old: string;
  new: string;
  hunks: number[];
  unrun: number[];
  differences: PlacedDifference[];
}

export interface ReviseParams {
  id: string;
  files: Record<string, string>;
}

export interface Rewound {
  type: "Rewound";
  message: number;
}

export interface SendParams {
  conversation?: string;
  text?: string;
  mode?: "ask" | "plan" | "edit";
  uri?: string;
  first?: number;
  last?: number;
}

export interface SendResult {
  conversation: string | null;
  reply: string;
  action: "started" | "none" | "redraw" | "review" | "draft" | "pick" | "commit" | "close";
  mode: "ask" | "plan" | "edit" | null;
  input: string;
  choices: MenuChoice[];
}

export interface SlashCommandItem {
  name: string;
  description: string;
}

export interface SlashCommandList {
  commands: SlashCommandItem[];
}

export interface Started {
  type: "Started";
  task: string;
  root: string;
  title: string;
  mode: "ask" | "plan" | "edit";
  bisect: boolean;
  number: number;
}

export type Status = "passing" | "failed" | "inconclusive" | "needs-review" | "verified";

export interface Step {
  type: "Step";
  text: string;
}

export interface Stopped {
  type: "Stopped";
  code: string;
  message: string;
}

export interface Streamed {
  type: "Streamed";
  text: string;
  is_thinking: boolean;
}

export interface Todo {
  text: string;
  status: "todo" | "doing" | "done";
}

export interface TodosUpdated {
  type: "TodosUpdated";
  todos: Todo[];
}

export interface ToolCalled {
  type: "ToolCalled";
  id: string;
  name: string;
  title: string;
  details: string;
}

export interface ToolReturned {
  type: "ToolReturned";
  id: string;
  text: string;
  failed: boolean;
  headline: string;
  diff: string;
  output: string;
}

export interface TurnEnded {
  type: "TurnEnded";
  outcome: Outcome;
}

export interface UpdateCommandOffered {
  type: "UpdateCommandOffered";
  id: string;
  command: string[];
  folder: string;
}

export interface UsageRecorded {
  type: "UsageRecorded";
  total: string;
}

export interface WaitingProposals {
  waiting: WaitingProposal[];
}

export interface Behaviour {
  sections: Section[];
  extent: string;
  limits: string[];
}

export interface Difference {
  number: number;
  file: string;
  call: string;
  change: string;
  after: string;
  expected: boolean;
  origin: string;
  script: string | null;
}

export interface Failure {
  code: string;
  message: string;
}

export interface Outcome {
  error?: Failure;
}

export interface Section {
  title: string;
  differences: Difference[];
}

export interface Verdict {
  status: Status;
  is_provisional: boolean;
  is_comparing: boolean;
  is_partly_fixed: boolean;
  counts: string;
  reasons: string[];
  notes: string[];
  behaviour: Behaviour | null;
}

export interface WaitingProposal {
  id: string;
  conversation: string;
  title: string;
  verdict: Verdict;
  files: string[];
}
