// The station's names and numbers, in an operator's words.

import { html, sign } from "./dom.js";
import { plain, sentence } from "./plain.js";

export const REASONS = {
  ok: "Good part",
  anomaly: "Defect found",
  wrong_size: "Wrong size",
  wrong_height: "Wrong height",
  wrong_volume: "Wrong volume",
  badly_seated: "Badly seated",
  wrong_label: "Wrong part for its label",
  unknown_part: "Unknown part",
  unknown_label: "Unknown label",
  unknown_part_and_label: "Unknown part and label",
  out_of_tolerance: "Out of tolerance",
  foreign_object: "Foreign object",
  wrong_colour: "Wrong colour",
  part_missing: "No part in view",
  part_cut_off: "Part cut off",
  depth_missing: "Depth is missing",
  too_dark: "Too dark",
  too_bright: "Too bright",
  lens_covered: "Lens is covered",
  camera_moved: "Camera has moved",
  wrong_camera: "Wrong camera",
  part_missed: "Part was missed",
  out_of_step: "Out of step",
  not_measured: "Could not be measured",
  camera_lost: "Camera is lost",
  stale_frame: "No new picture",
  deadline: "Too late",
  busy: "Parts came too fast",
  not_ready: "Station not ready",
  error: "Inspection failed",
  no_label: "No label was given",
  late_trigger: "The trigger came too late",
};

const ALARMS = {
  camera: "The camera gives no pictures. Check its cable.",
  picture: "The picture is unfit to inspect. Check the light, the lens and the mount.",
  too_slow: "Inspection is too slow for the deadline.",
  inspector_stuck: "Inspection has hung. Restart the station if this stays.",
  duplicate_station: "Another station uses this station's name, or its place in the PLC.",
  broker: "The MQTT broker cannot be reached, so it gets no verdicts.",
  broker_refuses: "The MQTT broker refuses some of the station's messages.",
  sparkplug: "The Sparkplug link is down.",
  modbus: "The Modbus link is down.",
  opcua: "The OPC UA server is down.",
  opcua_client: "The PLC cannot be reached over OPC UA.",
  ethernet_ip: "The PLC cannot be reached over EtherNet/IP.",
  s7: "The Siemens PLC cannot be reached.",
  plc_refused: "The PLC gives a command that the station file does not allow.",
  web: "The page's port is taken.",
  disk: "Parts are not being recorded. Check the disk.",
  config: "A change to the station file or its recipe was refused.",
  recipe: "The product that the PLC asked for is not loaded, so every part is a fault.",
  no_recipe: "The station has no recipe yet.",
  process: "The line is not moving as it should. Look for a jam, a pile-up or debris.",
  watch: "The line's movement is not being watched.",
  scores_rising: "Good parts are scoring higher than they did.",
  brightness: "The light has changed.",
  colour: "The colour of the light has changed.",
  less_depth: "The camera measures less depth than it did.",
  belt_moved: "The belt or the camera has moved.",
  rejects_in_a_row: "Many parts in a row were rejected.",
  reject_rate: "Many of the last parts were rejected.",
  parts_touching: "Parts come nose to tail, and cannot be inspected.",
  travel: "The parts do not travel the way that the recipe expects.",
};

export const STATES = { starting: "Starting", ready: "Running", fault: "Not ready", stopped: "Stopped" };

export const GUIDE_JOBS = { fresh: "New product", teach: "These are good too", bind: "The camera was moved" };

const SEEN_IN = { colour: "colour", shape: "shape", both: "colour and shape" };
const RELIEFS = ["raised", "sunk", "missing", "extra"];

export const reason = (name) => REASONS[name];
export const partName = (result) => result.part_id ?? `#${result.id}`;
export const score = (value) => (value == null ? "–" : value.toFixed(Math.abs(value) < 100 ? 2 : 0));
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const verdict = (name) => html("span", { class: `verdict ${name}` }, sign(name), sentence(name));
export const clock = (moment) => new Date(moment).toLocaleTimeString([], { hourCycle: "h23" });

/** Every alarm without words of its own is that of a PLC protocol's link, and has the protocol's name. */
export function alarm(name, isReplay) {
  if (name === "camera" && isReplay) return "The folder or recording that the station plays gives no pictures.";
  return ALARMS[name] ?? `The ${name} link is down.`;
}

/** Where it must be cut, it loses its beginning, since ids differ at their end. */
export const partNameEnd = (result) => html("span", { class: "id-end" }, html("bdi", {}, partName(result)));

export function progress(told) {
  if (!told) return "Preparing…";
  return told.total > 1 ? `${told.stage}: ${Math.floor((100 * told.done) / told.total)}%` : `${told.stage}…`;
}

export function when(moment) {
  const date = new Date(moment);
  if (date.toDateString() === new Date().toDateString()) return clock(date);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString([], { day: "numeric", month: "short", year })} ${clock(date)}`;
}

export function duration(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export const ago = (seconds) => (seconds < 5 ? "just now" : `${duration(seconds)} ago`);

export function defect(found) {
  const area = found.area_mm2 == null ? `${found.area_px.toFixed(0)} px` : `${found.area_mm2.toFixed(1)} mm²`;
  if (!found.appearance) return `${area}, seen in ${SEEN_IN[found.seen_in] ?? found.seen_in}`;
  const hasRelief = found.depth_mm != null && RELIEFS.includes(found.appearance);
  const facts = [
    found.kind !== "unknown" && found.kind,
    found.appearance,
    found.length_mm == null ? area : `${found.length_mm.toFixed(1)} mm long`,
    hasRelief && `${Math.abs(found.depth_mm).toFixed(1)} mm ${found.depth_mm > 0 ? "deep" : "high"}`,
  ];
  return facts.filter(Boolean).join(", ");
}

export function check({ method, score: value, threshold }) {
  return `${method} ${score(value)}, threshold ${score(threshold)}${value > threshold ? ": objects" : ""}`;
}

/** Why a part got its verdict, in one line. */
export function why(result) {
  if (result.reason !== "anomaly" || !result.defects.length) return plain(result.detail);
  const [worst, ...others] = result.defects;
  return others.length ? `${others.length + 1} defects. The worst: ${defect(worst)}.` : `1 defect: ${defect(worst)}.`;
}
