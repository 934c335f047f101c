(* The gate for a station in free mode. Each verdict is put on the belt where its part was at the exposure.
   A part is rejected unless the gate's eye finds it where a pass lies, and no other verdict does. *)
FUNCTION_BLOCK DgFreeGate
VAR_INPUT
    Setup : DgSetup;
    Inputs : DgInputs;
    Verdict : DgVerdict;
END_VAR
VAR_OUTPUT
    LetThrough : BOOL;          (* TRUE while a part that has passed is at the gate *)
    Eject : BOOL;               (* a pulse for each other part; on throughout a TrackingFault *)
    RunInfeed : BOOL;           (* stop the infeed when this is FALSE *)
    StationOk : BOOL;
    TrackingFault : BOOL;       (* latched until Inputs.ResetFault *)
END_VAR
VAR CONSTANT
    PASS_CODE : DINT := 1;
END_VAR
VAR
    History : DgHistory;
    Tracker : DgTracker;
    IsOurs : BOOL;
    IsPlaced : BOOL;
    IsPass : BOOL;
    LatestKnown : BOOL;
    LatestCount : DINT;
    DueCount : DINT;
END_VAR

(* The exposure was no earlier than ExposedMs, and at least AgeMs ago. A delay in either direction moves the two apart,
   and a pass counts only if the belt was in nearly the same place at both. *)
IsOurs := Verdict.Fresh AND Verdict.Lane = Setup.Lane;
History(Inputs := Inputs, LookUp := IsOurs, AtMs := Inputs.NowMs - Verdict.AgeMs);
LatestKnown := History.Known;
LatestCount := History.Count;
IsPass := FALSE;
IF IsOurs AND Verdict.ExposedMs <> 0 THEN
    History(Inputs := Inputs, LookUp := TRUE, AtMs := Verdict.ExposedMs);
    IsPass := Verdict.Code = PASS_CODE AND Verdict.Recipe = Setup.Recipe
        AND (Inputs.NowMs - Verdict.ExposedMs) <= Setup.DeadlineMs
        AND LatestKnown AND History.Known
        AND ABS(DgTravelMm(History.Count, LatestCount, Setup.MmPerCount)) <= Setup.WindowMm;
END_IF;

IsPlaced := IsOurs AND History.Known;
IF IsPlaced AND Setup.MmPerCount > 0.0 THEN
    (* x is the part's centre, and the eye sees its leading edge. *)
    DueCount := History.Count
        + REAL_TO_DINT((Setup.CameraToEyeMm - Verdict.XMm - Setup.PartLengthMm / 2.0) / Setup.MmPerCount);
END_IF;

Tracker(Setup := Setup, Inputs := Inputs, PartsFromStation := TRUE, OtherFault := FALSE,
    AddPart := IsPlaced, NewId := 0, NewDueCount := DueCount,
    Judge := IsPlaced, JudgedId := 0, JudgedPass := IsPass);
LetThrough := Tracker.LetThrough;
Eject := Tracker.Eject;
StationOk := Tracker.StationOk;
TrackingFault := Tracker.TrackingFault;
RunInfeed := StationOk AND NOT TrackingFault;
END_FUNCTION_BLOCK
