// The daemon's answers, as far as the page reads them. docs/http-api.md describes them in full.

type Kind =
  | "process"
  | "native"
  | "inlined"
  | "interpreter"
  | "kernel"
  | "python"
  | "java"
  | "javascript"
  | "dotnet"
  | "ruby"
  | "php"
  | "perl"
  | "jit"
  | "marker"
  | "state";

interface Covered {
  from: string;
  to: string;
  recorded_seconds: number;
  idle_threads?: number;
}

interface Status {
  version: string;
  host: string;
  frequency: number;
  types: string[];
  now: string;
  offline: boolean;
  oldest: string | null;
  storage_error: string | null;
  token_file: string | null;
}

interface Refusal {
  error?: string;
  token_file?: string | null;
}

interface Amount<T = number> {
  cpu_seconds?: T;
  off_cpu_seconds?: T;
  wall_seconds?: T;
}

interface Used extends Amount {
  samples: number;
  complete_ratio: number;
  named_ratio: number | null;
}

interface Described {
  pid: number;
  comm: string;
  exe: string;
  labels: Record<string, string>;
}

interface Ranking extends Covered {
  total: Used;
  truncated: boolean;
  processes?: (Used & Described & { id: string; hint: string | null })[];
  groups?: (Used & { name: string; thread?: string })[];
}

interface TimelineAnswer extends Covered {
  step_seconds: number;
  points: (Amount & { time: string; recorded_seconds: number })[];
  groups: (Amount<number[]> & { name: string })[];
}

interface SourceLine {
  file: string | null;
  line: number | null;
  self_seconds: number;
  total_seconds: number;
}

interface FunctionRow {
  id: string;
  name: string;
  kind: Kind;
  qualifier?: string;
  file?: string;
  line?: number;
  self_seconds: number;
  total_seconds: number;
  base_self_seconds?: number;
  base_total_seconds?: number;
}

interface Side extends Covered, Used {
  detail: "full" | "functions" | "folded";
}

interface FlameAnswer extends Side {
  base?: Side & { scale: number };
  truncated: boolean;
  warnings: string[];
  functions: FunctionRow[];
  paths: string[];
  nodes: Record<
    "parent" | "function" | "file" | "line" | "caller_file" | "caller_line" | "module" | "self_micros",
    number[]
  > & {
    base_self_micros?: number[];
  };
}

interface Crash extends Described {
  id: string;
  signature: string;
  time: string;
  cause: "fault" | "oom";
  signal: string;
  code: string;
  fault_address: string | null;
  tid: number;
  thread: string;
  outcome: string;
}

interface CrashGroup extends Crash {
  count: number;
  first_time: string;
  last_time: string;
  top_frames: string[];
  reports: { id: string; time: string; pid: number }[];
}

interface CrashFrame {
  name: string;
  kind: Kind;
  file: string | null;
  line: number | null;
  module: string | null;
  offset: number | null;
  build_id: string | null;
  repeat?: { frames: number; times: number };
}

interface CrashReport extends Crash {
  frames: CrashFrame[];
  oom: OomKill | null;
}

interface OomKill {
  anonymous_bytes: number;
  file_bytes: number;
  shared_bytes: number;
  cgroup: string;
  limit_cgroup: string | null;
  limit_bytes: number | null;
  allocation: { pid: number; comm: string; tid: number; thread: string; frames: CrashFrame[] } | null;
}

interface DumpedThread {
  tid: number;
  name: string;
  state: string;
  frames: CrashFrame[];
}

interface ThreadDump extends Described {
  time: string;
  threads: DumpedThread[];
}
