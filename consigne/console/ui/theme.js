/** Light or dark: the system's choice until the user makes another. */

const KEY = "consigne.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  if (localStorage.getItem(KEY) === (system.matches ? "light" : "dark")) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, system.matches ? "light" : "dark");
  applyTheme();
}
