// What the words typed into the filter match.

// "a.{0-1,5}.b" stands for a.0.b, a.1.b and a.5.b.
function unfold(name) {
  const braces = /\{([\d,-]+)\}/.exec(name);
  if (!braces) return [name];
  const endings = unfold(name.slice(braces.index + braces[0].length));
  return braces[1].split(",").flatMap((range) => {
    const [first, last = first] = range.split("-").map(Number);
    const numbers = Array.from({ length: Math.min(last - first + 1, 10000) }, (_, step) => first + step);
    return numbers.flatMap((number) => endings.map((ending) => name.slice(0, braces.index) + number + ending));
  });
}

// "Blocks 0-1, 5" becomes "Block {0-1,5}", so that a plain name unfolds as a name does.
function withBraces(label) {
  return label.replace(/s (\d+(?:(?:-|, )\d+)+)/g, (_, numbers) => ` {${numbers.replaceAll(" ", "")}}`);
}

// A glob matches whole parts of a name, so attn_? finds blk.0.attn_q.weight and *.weight does not find weight_scale.
// Braces stand for any of their numbers.
function patternOf(word, isGlob) {
  const anyNumber = (braces) => `(?<!\\d)(?:${unfold(braces.replaceAll("\\", "")).join("|")})(?!\\d)`;
  const withNumbers = (pattern) => pattern.replace(/\\\{[\d,-]+\\\}/g, anyNumber);
  const literal = word.replace(/[.+^${}()|\\[\]]/g, "\\$&");
  if (!isGlob) return new RegExp(withNumbers(literal) + (word.includes(" ") ? "(?!\\d)" : ""));
  const glob = literal.replace(/\\\[(\d-\d|\w+)\\\]/g, "[$1]").replaceAll("?", ".").replace(/\*+/g, ".*");
  const start = /^[._/]/.test(word) ? "" : word.startsWith("*") ? "^" : "(?<![^._/])";
  const end = /[._/]$/.test(word) ? "" : "(?![^./])";
  try {
    return new RegExp(start + withNumbers(glob) + end);
  } catch {
    return /$^/; // A range such as [9-1] matches nothing.
  }
}

// Returns a test of whether something has every word of the query. Globs are tried on its `names`, and other words
// on its `text`. Words with braces are also tried on `asFolded`. All three are in lower case.
function testOf(query) {
  const withoutCopies = query.trim().toLowerCase().replace(/(?<=\S) x \d+$/, ""); // "x 256" comes with a plain name.
  // Numbers stay with the word before them, as in "block 2" and "blocks 0-3".
  const words = withBraces(withoutCopies).match(/[a-z]+ (?:\d+|\{[\d,-]+\})(?!\S)|\S+/g) ?? [];
  const tests = words.map((word) => {
    const isGlob = /[*?]|\[\d-\d\]/.test(word);
    const pattern = patternOf(word, isGlob);
    if (isGlob) return ({ names }) => names.some((name) => pattern.test(name));
    const hasBrace = /[{}]/.test(word);
    return ({ text, asFolded = text }) => pattern.test(text) || (hasBrace && asFolded.includes(word));
  });
  return (entry) => tests.every((test) => test(entry));
}
