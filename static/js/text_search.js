// Locates a query's phrases in a text, by the rules of sessions/search/snippets.py.

/** @typedef {[start: number, end: number]} Span */

const MAX_MATCHES = 200, MAX_ESCAPE_CHARS = 32;
const CJK = "[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\u{20000}-\u{323af}]";
const ALPHANUMERIC = String.raw`[\p{Alphabetic}\p{N}]`;
const WORD_CHARACTER = `[${ALPHANUMERIC}--${CJK}]`;
const CJK_PATTERN = new RegExp(CJK, "v");
const TERM_PATTERN = new RegExp(`${WORD_CHARACTER}+|[${ALPHANUMERIC}&&${CJK}]+`, "gv");
const INSIDE_WORD_PATTERN = new RegExp(`(?<=${WORD_CHARACTER})${WORD_CHARACTER}`, "vy");
const CAMEL_CASE_PATTERN = /(?<=[a-z0-9])[A-Z]/y;
const TRAILING_ESCAPE_PATTERN = /(?:\\[nrt]|\[[0-9;]{1,24}m)$/;
const PHRASE_PATTERN = /["“”]([^"“”]+)["“”]|\S+/g;
const FOLDABLE_PATTERN = new RegExp(String.raw`\P{M}\p{M}+|[^\p{ASCII}${CJK}]`, "gv");
/**
 * The letters that the index folds to ASCII although Unicode does not decompose them.
 * @type {Record<string, string>}
 */
// deno-fmt-ignore
const ASCII_BY_LETTER = {
  ß: "ss", æ: "ae", œ: "oe", ø: "o", đ: "d", ð: "d", ł: "l", þ: "th", ı: "i", ħ: "h", ŧ: "t", ŋ: "n",
};

/** @param {string} character A code point, and its combining marks. */
function foldCharacter(character) {
  if (!/^[\p{L}\p{N}]/u.test(character)) return character;
  const base = character.normalize("NFKD").replace(/\p{M}/gu, "");
  const folded = ASCII_BY_LETTER[base.toLowerCase()] ?? base;
  return /^[a-z0-9]+$/i.test(folded) ? folded : character.normalize("NFC");
}

/**
 * Remove the accents from `original`. `toOriginalOffset` converts an offset in the result.
 * @param {string} original
 */
function foldText(original) {
  const shifts = [{ offset: 0, shift: 0 }];
  let shift = 0;
  const text = original.replace(FOLDABLE_PATTERN, (character, index) => {
    const folded = foldCharacter(character);
    if (folded.length !== character.length) {
      shift += folded.length - character.length;
      shifts.push({ offset: index + character.length + shift, shift });
    }
    return folded;
  });
  const toOriginalOffset = (/** @type {number} */ offset) =>
    offset - (shifts.findLast((entry) => entry.offset <= offset)?.shift ?? 0);
  return { text, toOriginalOffset };
}

/** @type {(stickyPattern: RegExp, text: string, offset: number) => boolean} */
function isMatchAt(stickyPattern, text, offset) {
  stickyPattern.lastIndex = offset;
  return stickyPattern.test(text);
}

/**
 * Return two patterns for `phrase`: with the typed punctuation, and with any punctuation.
 * @param {string} phrase
 */
function compilePatterns(phrase) {
  const terms = phrase.match(TERM_PATTERN);
  if (!terms) return [];
  const literalSource = phrase.trim().replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replace(
    /\s+/g,
    "\\s+",
  );
  const termsSource = terms.reduce((source, term, index) => {
    const isSeparatorOptional = CJK_PATTERN.test(term) !== CJK_PATTERN.test(terms[index - 1]);
    return String.raw`${source}[^\p{Alphabetic}\p{N}]${isSeparatorOptional ? "*" : "+"}${term}`;
  });
  return [literalSource, termsSource].map((source) => new RegExp(source, "giu"));
}

/** @type {(text: string, phrase: string, allowsPrefix: boolean) => Span[]} */
function findPhrase(text, phrase, allowsPrefix) {
  for (const pattern of compilePatterns(phrase)) {
    /** @type {Span[]} */
    const spans = [];
    for (const { 0: match, index: start } of text.matchAll(pattern)) {
      const end = start + match.length;
      const isWordStart = !isMatchAt(INSIDE_WORD_PATTERN, text, start) ||
        (allowsPrefix && isMatchAt(CAMEL_CASE_PATTERN, text, start)) ||
        TRAILING_ESCAPE_PATTERN.test(text.slice(Math.max(0, start - MAX_ESCAPE_CHARS), start));
      if (!isWordStart || (!allowsPrefix && isMatchAt(INSIDE_WORD_PATTERN, text, end))) continue;
      if (spans.push([start, end]) === MAX_MATCHES) break;
    }
    if (spans.length) return spans;
  }
  return [];
}

/**
 * Return the spans of `original` that match a phrase of `query`. The first is the one to scroll to:
 * the rarest phrase's first match, preferably a whole word.
 * @type {(original: string, query: string) => Span[]}
 */
export function findMatches(original, query) {
  const { text, toOriginalOffset } = foldText(original);
  const isPrefix = (/** @type {Span} */ [, end]) => isMatchAt(INSIDE_WORD_PATTERN, text, end);
  return [...foldText(query).text.matchAll(PHRASE_PATTERN)]
    .map(([word, quotedText]) => findPhrase(text, quotedText ?? word, !quotedText))
    .sort((left, right) => left.length - right.length)
    .flatMap((spans) => spans.sort((left, right) => +isPrefix(left) - +isPrefix(right)))
    .map(([start, end]) => [toOriginalOffset(start), toOriginalOffset(end)]);
}
