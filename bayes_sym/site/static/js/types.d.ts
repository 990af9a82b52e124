// The JSON that Python writes: site.json, from `content.py` and `build.py`, and the responses of `browser/`.
// A field named `html` is escaped there. Every other string is plain text.

/** The texts of a problem: `model`, and optionally `find` and the query options. */
export type Query = Record<string, string>;

export interface Site {
  title: string;
  author: string;
  version: string;
  payloads: Payloads;
  problems: Problem[];
  examples: { title: string; query: Query }[];
  quantities: { name: string; label: string; description: string; options: string[]; argumentNames: string[] }[];
  options: { name: string; help: string; suggestions: string[] }[];
}

export type Payloads = Record<
  "interpreter" | "lockFile" | "stdlib" | "wheels" | "libraries" | "package",
  { file: string; size: number }
>;

export interface Problem {
  id: string;
  number: number;
  section: string;
  /** Changes when the sheet's problem does. */
  revision: string;
  source: { style: object; macros: object };
  view: ProblemView;
}

export interface ProblemView {
  title: string;
  html: string;
  items: Item[];
  /** The position of this variant in the seeded sequence; null for a problem without variants. */
  drawIndex: number | null;
}

export interface Item {
  id: string;
  label: string;
  title: string;
  points: number;
  html: string;
  isModelShown: boolean;
  query: Query;
  tolerance: number | null;
}

export interface CheckOptions {
  query: Query;
  tolerance: number | null;
  macros: object | null;
}

export interface Row {
  html: string;
  mark?: "right" | "wrong" | "carried" | "unchecked";
  note?: string;
}

export interface Verdict {
  status: "correct" | "incorrect" | "unreadable" | "undecided";
  line: number | null;
  feedback: string;
  excerpt: string;
  rows: Row[];
}

export interface LineStyle {
  label: string;
  color: string;
  dashes: number[];
}

export interface Series extends LineStyle {
  points: [number, number | null][];
  hasStems: boolean;
  isShaded: boolean;
}

export interface Chart {
  title: string;
  xLabel: string;
  xRange: [number, number];
  yRange: [number, number];
  hasIntegerTicks: boolean;
  series: Series[];
  marks: (LineStyle & { x: number; y: number })[];
}

export interface Slider {
  label: string;
  value: number;
  min: number;
  max: number;
  step: number;
  isVisible: boolean;
}

export interface Methods {
  deriveSteps(request: { query: Query; level: string; hasModel: boolean; style?: object }): string[];
  exportSource(request: { query: Query; level: string; format: string }): string;
  checkWorking(request: CheckOptions & { text: string; hint: boolean }): Verdict;
  previewWorking(request: CheckOptions & { text: string }): { rows: Row[]; message: string };
  drawFigure(request: { query: Query; positions: number[] }): {
    sliders: Slider[];
    chart: Chart | null;
    message: string;
  };
  drawVariant(request: { source: object; startIndex: number }): ProblemView;
}

export interface ErrorLocation {
  field: string;
  /** The text of the field before the error. */
  prefix: string;
}

export type WorkerCommand = { type: "load"; payloads: Payloads } | { type: "call"; method: string; json: string };

export type WorkerEvent =
  | { type: "progress"; fraction: number }
  | { type: "ready"; timeoutScale: number }
  | { type: "response"; json: string }
  | { type: "failure"; message: string };

export type EngineState =
  { phase: "loading"; fraction: number } | { phase: "idle" | "busy" } | { phase: "failed"; message: string };

export interface ItemProgress {
  text?: string;
  isSolved?: boolean;
  revealedStepCount?: number;
}

export interface ProblemProgress {
  revision: string;
  view?: ProblemView;
  items: Record<string, ItemProgress>;
  /** Whether any variant has been solved in full. */
  isSolved?: boolean;
}
