// An extension that provides language models as Copilot does, with its consent and its errors. They follow a script.
const vscode = require("vscode");

const model = (id, name, toolCalling) => ({
  ...{ id, name, family: id, version: "1", maxInputTokens: 64000, maxOutputTokens: 4000 },
  capabilities: { toolCalling },
  requiresAuthorization: true,
});
const MODELS = [model("used-up", "Used Up", true), model("mender", "Mender", true), model("talker", "Talker", false)];
const EDIT = { path: "shop/shipping.py", old_string: "subtotal > FREE_FROM", new_string: "subtotal >= FREE_FROM" };

async function respond({ id }, messages, { tools }, progress) {
  if (id === "used-up") {
    const error = new vscode.LanguageModelError("You have used up your premium requests.");
    throw Object.assign(error, { name: "ChatQuotaExceeded" });
  }
  const result = messages
    .flatMap(({ content }) => content)
    .find((part) => part instanceof vscode.LanguageModelToolResultPart);
  if (result?.callId === "edit") {
    progress.report(new vscode.LanguageModelToolCallPart("done", "propose", { summary: "Exactly 50.00 ships free." }));
  } else if (tools.find(({ name }) => name === "edit_file").inputSchema.properties.old_string) {
    progress.report(new vscode.LanguageModelTextPart("The boundary "));
    progress.report(new vscode.LanguageModelTextPart("is left out."));
    progress.report(new vscode.LanguageModelToolCallPart("edit", "edit_file", EDIT));
  }
}

exports.activate = () =>
  void vscode.lm.registerLanguageModelChatProvider("scripted", {
    provideLanguageModelChatInformation: () => MODELS,
    provideLanguageModelChatResponse: respond,
    provideTokenCount: async (_, text) => text.length / 4,
  });
