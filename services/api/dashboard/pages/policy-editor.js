// The files of a draft, one at a time.
import { h, typed } from "../core/dom.js";
import { redraw } from "../core/screen.js";

const example = `package skerry.placement

deny contains "eu data stays in the eu" if {
\tinput.app.labels.residency == "eu"
\tnot startswith(input.node.site, "eu-")
}
`;

/** @param {Api.PolicyFile[]} files */
function newFile(files) {
  let name = "rules.rego";
  for (let n = 2; files.some((file) => file.name === name); n++) name = `rules-${n}.rego`;
  return { name, source: files.length === 0 ? example : "package skerry.placement\n" };
}

/** @param {{files: Api.PolicyFile[], open: number}} draft @param {(files: Api.PolicyFile[], open: number) => void} edit */
export function editor(draft, edit) {
  const { files, open } = draft;
  const file = files.at(open);
  /** @param {Partial<Api.PolicyFile>} change */
  const write = (change) => edit(files.with(open, { ...files[open], ...change }), open);
  /** @param {number} i */
  const show = (i) => {
    draft.open = i;
    redraw();
  };
  const lines = file?.source.split("\n").length ?? 0;
  return h(
    "section.panel.editor",
    {},
    h(
      "div.files",
      {},
      files.map(({ name }, i) => h("button.file", { "aria-pressed": String(i === open), onclick: () => show(i) }, name || "unnamed")),
      h("button.add.file", { onclick: () => edit([...files, newFile(files)], files.length) }, "+ Add a file"),
    ),
    file
      ? [
          h(
            "div.source",
            {},
            h("pre", { "aria-hidden": "true" }, Array.from({ length: lines }, (_, i) => i + 1).join("\n")),
            h("textarea", {
              key: open,
              "aria-label": `The text of ${file.name}`,
              spellcheck: "false",
              wrap: "off",
              rows: lines + 1,
              value: file.source,
              oninput: (event) => write({ source: typed(event) }),
            }),
          ),
          h(
            "footer",
            {},
            h("input", {
              "aria-label": "The file's name",
              spellcheck: "false",
              value: file.name,
              oninput: (event) => write({ name: typed(event) }),
            }),
            h("button.small", { onclick: () => edit(files.toSpliced(open, 1), open) }, "Remove this file"),
          ),
        ]
      : h("p.none", {}, "There are only the built-in rules. Add a file of Rego to refuse or prefer nodes."),
  );
}
