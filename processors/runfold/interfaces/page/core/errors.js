// Which line of an error says what went wrong.

const TRACEBACK = "Traceback (most recent call last)";
const isIndented = (line) => /^\s/.test(line);
const HEADING = /:$|^(Database|Compilation|Runtime) Error in /;

function ofPython(lines) {
  const rest = lines.slice(lines.findLastIndex((line) => line.includes(TRACEBACK)) + 1);
  const at = rest.findIndex((line) => !isIndented(line));
  if (at >= 0) return ofOther(rest.slice(at));
  const frame = rest.findLast((line) => /^\s+File "/.test(line));
  return `A traceback, cut short${frame ? ` after ${frame.trim()}` : ""}`;
}

function ofOther(lines) {
  // Java gives the root cause last, and Py4J puts Java's error after a colon.
  const cause = lines.findLast((line) => /^\s*Caused by: /.test(line)) ?? lines.find((line) => line.startsWith(": "));
  if (cause) return cause.replace(/^\s*(Caused by)?: /, "");
  const [first = "", second] = lines.map((line) => line.trim());
  return second && HEADING.test(first) ? `${first.replace(/:$/, "")}: ${second}` : first;
}

export function tellingLine(error) {
  const lines = error.split(/\r?\n/).filter((line) => line.trim());
  return (lines.length > 1 && error.includes(TRACEBACK) ? ofPython : ofOther)(lines);
}
