// The station's messages are written for a terminal too. This takes out what a person at a panel cannot use.

const REWORDINGS = [
  [/\[Errno -?\d+\] /g, ""],
  [/(?<=^|[\s'"(])\/(?:[^/:;'"]*[^/:;'" ]\/)+/g, ""], // a path, but for its last name
  [/(?:run|use) `?(?:depthgate )?(?:recalibrate )?--bind`?/g, "press “The camera was moved” under Set-up"],
  [/pass --scene (\w+)/g, "choose the scene “$1”"],
  [/^[a-z]+(?:_[a-z]+)+(?=: )/, (reason) => reason.replaceAll("_", " ")],
  [/--roi/g, "the region"],
  [/,? or [^,;.]*--\w[^;.]*/g, ""],
];
const FOR_A_TERMINAL = /(?:^|\s)--\w|`|camera\.json/;
const CLAUSE_END = /(?<=[;.] )/;

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Empty if all of the text is advice for a terminal. */
export function usable(text) {
  const reworded = REWORDINGS.reduce((sofar, [pattern, words]) => sofar.replace(pattern, words), text);
  const kept = reworded.split(CLAUSE_END).filter((clause) => !FOR_A_TERMINAL.test(clause));
  return sentence(kept.join("").replace(/; $/, "").trim());
}

export const plain = (text) => usable(text) || sentence(text.replace(/--(?=\w)|`/g, ""));

/** As a whole sentence. */
export const said = (text) => plain(text).replace(/\.?$/, ".");
