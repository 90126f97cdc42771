// The theme is the system's, until someone picks the other.

const key = "skerry.theme";
const { dataset } = document.documentElement;

dataset.theme = localStorage.getItem(key) ?? "";

export function toggleTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  dataset.theme = dataset.theme === other ? "" : other;
  localStorage.setItem(key, dataset.theme);
}
