/** Files that are pasted into the message, or dropped on the panel. Each becomes a mention. */

import type { Failure } from "../protocol";
import type { Post } from "./messages";

const LARGEST_MB = 50;

export function takeAttachments(input: HTMLElement, post: Post, fail: (failure: Failure) => void): void {
  function attach(file: File): void {
    const refuse = (why: string) => fail({ code: "bad-attachment", message: `${file.name} is not attached: ${why}` });
    if (!file.type.startsWith("image/")) {
      return refuse("only an image can be pasted or dropped from outside VS Code. Mention its path with @.");
    }
    if (file.size > LARGEST_MB * 10 ** 6) {
      return refuse(`it is larger than ${LARGEST_MB} MB. Scale it down first.`);
    }
    const reader = new FileReader();
    reader.onload = () => post({ kind: "image", data: (reader.result as string).replace(/^[^,]*,/, "") });
    reader.onerror = () => refuse("it could not be read.");
    reader.readAsDataURL(file);
  }

  input.addEventListener("paste", (event) => {
    const data = event.clipboardData;
    // Cells of a spreadsheet come as text and as a picture of it. A copied file comes with its name as the text.
    const isText = data?.types.includes("text/plain") && data.types.includes("text/html");
    const images = [...(data?.files ?? [])].filter(({ type }) => type.startsWith("image/"));
    if (images.length && !isText) {
      event.preventDefault();
      images.forEach(attach);
    }
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    const data = event.dataTransfer;
    const listed = data?.getData("application/vnd.code.uri-list") || data?.getData("text/uri-list") || "";
    const uris = listed.split(/\r?\n/).filter((line) => /^(file|vscode-remote):/.test(line));
    if (uris.length) {
      event.preventDefault();
      post({ kind: "files", uris });
    } else if (data?.files.length) {
      event.preventDefault();
      [...data.files].forEach(attach);
    }
  });
}
