/** Relays the server's requests to VS Code's language models. The server decides what is sent, and what an error means. */

import * as vscode from "vscode";
import type { EditorModel, ModelPart, RelayedMessage, RelayedOutcome, RelayedRequest } from "./protocol";

const JUSTIFICATION =
  "Proofmend sends the model your request, the evidence from your tests, and the code that it reads.";
const SIGN_OF_LIFE_MS = 1000;

type Part = RelayedMessage["parts"][number];
/** VS Code gives a model's capabilities, though its stable API does not promise them yet. */
type ChatModel = vscode.LanguageModelChat & {
  capabilities?: { supportsToolCalling?: boolean; supportsImageToText?: boolean };
};

export async function listModels(): Promise<EditorModel[]> {
  const models: ChatModel[] = await vscode.lm.selectChatModels();
  return models
    .filter(({ capabilities }) => capabilities?.supportsToolCalling ?? true)
    .map((model) => ({
      id: idOf(model),
      name: model.name,
      max_input_tokens: Math.floor(model.maxInputTokens) || 0,
      takes_images: model.capabilities?.supportsImageToText ?? true,
    }));
}

/** Get one reply. Each part of it has been sent, in order, by the time that this returns. */
export async function callModel(
  request: RelayedRequest,
  send: (part?: ModelPart["part"]) => Promise<unknown>,
  token: vscode.CancellationToken,
): Promise<RelayedOutcome> {
  const reply: Part[] = [];
  const model = (await vscode.lm.selectChatModels()).find((each) => idOf(each) === request.model);
  if (!model) {
    return { input_tokens: 0, output_tokens: 0, failure: { code: "NotFound", message: request.model } };
  }
  let failure: RelayedOutcome["failure"];
  try {
    for await (const chunk of (await start(model, request, send, token)).stream) {
      const part = fromEditor(chunk);
      reply.push(...(part ? [part] : []));
      await send(part);
    }
  } catch (error) {
    // Copilot tells a used-up quota and a rate limit by the error's name alone.
    const { code, name, message } = error as Partial<vscode.LanguageModelError>;
    failure = { code: String(code || name), message: message ?? String(error) };
  }
  const asked = [JSON.stringify(request.tools), ...request.messages.flatMap(({ parts }) => parts.map(textOf))];
  const [input_tokens, output_tokens] = await Promise.all([
    countTokens(model, asked.join("\n"), token),
    countTokens(model, reply.map(textOf).join(""), token),
  ]);
  return { input_tokens, output_tokens, failure };
}

/** Send the request. VS Code may first ask for the user's consent, and that wait must not count as the model's silence. */
async function start(
  model: ChatModel,
  { messages, tools }: RelayedRequest,
  showLife: () => Promise<unknown>,
  token: vscode.CancellationToken,
): Promise<vscode.LanguageModelChatResponse> {
  const { User, Assistant } = vscode.LanguageModelChatMessageRole;
  const timer = setInterval(() => void showLife().catch(() => clearInterval(timer)), SIGN_OF_LIFE_MS);
  try {
    return await model.sendRequest(
      messages.map(
        ({ role, parts }) =>
          new vscode.LanguageModelChatMessage(role === "user" ? User : Assistant, parts.map(toEditor)),
      ),
      {
        justification: JUSTIFICATION,
        tools: tools.map(({ name, description, input_schema }) => ({ name, description, inputSchema: input_schema })),
      },
      token,
    );
  } finally {
    clearInterval(timer);
  }
}

function idOf({ vendor, id }: ChatModel): string {
  return `${vendor}/${id}`;
}

function toEditor(part: Part): vscode.LanguageModelInputPart {
  switch (part.kind) {
    case "text":
      return new vscode.LanguageModelTextPart(part.text);
    case "image":
      return vscode.LanguageModelDataPart.image(Buffer.from(part.base64, "base64"), part.media_type);
    case "call":
      return new vscode.LanguageModelToolCallPart(part.id, part.name, part.arguments);
    case "result":
      return new vscode.LanguageModelToolResultPart(part.call, [new vscode.LanguageModelTextPart(part.text)]);
  }
}

/** Return nothing for other chunks, such as thinking, which the stable API has no type for. */
function fromEditor(chunk: unknown): ModelPart["part"] {
  if (chunk instanceof vscode.LanguageModelToolCallPart) {
    return { kind: "call", id: chunk.callId, name: chunk.name, arguments: { ...chunk.input } };
  }
  return chunk instanceof vscode.LanguageModelTextPart ? { kind: "text", text: chunk.value } : undefined;
}

function textOf(part: Part): string {
  if (part.kind === "call") {
    return part.name + JSON.stringify(part.arguments);
  }
  return part.kind === "image" ? "" : part.text;
}

/** Count a text, since Copilot's count of a message leaves out the results of tools. A failure must not lose the reply. */
async function countTokens(model: ChatModel, text: string, token: vscode.CancellationToken): Promise<number> {
  try {
    return Math.ceil(await model.countTokens(text, token)) || 0;
  } catch {
    return 0;
  }
}
