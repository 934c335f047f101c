// The station's names and numbers, in an operator's words.

import { html, sign } from "./dom.js";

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

const SEEN_IN = { colour: "colour", shape: "shape", both: "colour and shape" };

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const reason = (name) => REASONS[name];
// Every other alarm is that of a PLC protocol's link, and has the protocol's name.
export const alarm = (name) => ALARMS[name] ?? `The ${name} link is down.`;
export const partName = (result) => result.part_id ?? `#${result.id}`;
export const score = (value) => (value == null ? "–" : value.toFixed(Math.abs(value) < 100 ? 2 : 0));
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const verdict = (name) => html("span", { class: `verdict ${name}` }, sign(name), sentence(name));
export const clock = (moment) => new Date(moment).toLocaleTimeString([], { hourCycle: "h23" });

export function when(moment) {
  const date = new Date(moment);
  if (date.toDateString() === new Date().toDateString()) return clock(date);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return `${date.toLocaleDateString([], { day: "numeric", month: "short", year })} ${clock(date)}`;
}

export function ago(seconds) {
  if (seconds < 5) return "just now";
  if (seconds < 120) return `${Math.floor(seconds)} s ago`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min ago` : `${Math.floor(seconds / 3600)} h ago`;
}

export function defect(found) {
  const area = found.area_mm2 == null ? `${found.area_px.toFixed(0)} px` : `${found.area_mm2.toFixed(1)} mm²`;
  return `${area}, seen in ${SEEN_IN[found.seen_in] ?? found.seen_in}`;
}

export function check({ method, score: value, threshold }) {
  return `${method} ${score(value)}, threshold ${score(threshold)}${value > threshold ? ": objects" : ""}`;
}

/** Why a part got its verdict, in one line. */
export function why(result) {
  if (result.reason !== "anomaly" || !result.defects.length) return sentence(result.detail);
  const [worst, ...others] = result.defects;
  return others.length ? `${others.length + 1} defects. The worst: ${defect(worst)}.` : `1 defect: ${defect(worst)}.`;
}
