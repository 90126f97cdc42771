import { h } from "../core/dom.js";

/** Strokes on a grid of 20. */
const strokes = new Map([
  ["Fleet", "M3 3h5.5v5.5H3zM11.5 3H17v5.5h-5.5zM3 11.5h5.5V17H3zM11.5 11.5H17V17h-5.5z"],
  ["Apps", "M10 2.5l6.5 3.7v7.6L10 17.5l-6.5-3.7V6.2zM3.5 6.2L10 10l6.5-3.8M10 10v7.5"],
  ["Routes", "M2.5 10H7c3 0 3-5 6-5h4M7 10c3 0 3 5 6 5h4M15 2.5L17.5 5 15 7.5M15 12.5l2.5 2.5-2.5 2.5"],
  ["Clusters", "M10 3l7.5 3.5L10 10 2.5 6.5zM2.5 10.2l7.5 3.5 7.5-3.5M2.5 13.8l7.5 3.5 7.5-3.5"],
  ["Events", "M2 10h3.5L8 4l4 12 2.5-6H18"],
  ["Policy", "M10 2.5l6 2.2v5c0 3.8-2.5 6.4-6 7.8-3.5-1.4-6-4-6-7.8v-5zM7.4 10l1.9 1.9 3.4-3.7"],
  ["theme", "M10 3a7 7 0 100 14 7 7 0 000-14zM10 3v14M10 7.5l3.5-3.5M10 11.5l5.7-5.5M10 15.5l6.9-6.5"],
  ["keys", "M2.5 5h15v10h-15zM6 8.3h.01M10 8.3h.01M14 8.3h.01M6.5 12h7"],
  ["leave", "M8 3.5H4v13h4M8.5 10H17M14 6.5l3.5 3.5-3.5 3.5"],
  ["clock", "M10 3a7 7 0 100 14 7 7 0 000-14zM10 6v4l2.8 1.8"],
]);

/** @param {string} name */
export const icon = (name) => h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: strokes.get(name) }));

export const brand = () => [h("img", { src: "/dashboard/mark.svg", alt: "", width: 28, height: 28 }), h("span", {}, "Skerry")];
