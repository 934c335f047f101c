(* The gate for a station in plc mode. A part is rejected unless its own pass comes in time. *)
FUNCTION_BLOCK DgTriggeredGate
VAR_INPUT
    Setup : DgSetup;
    Inputs : DgInputs;
    CameraEye : BOOL;           (* TRUE while a part blocks it *)
    Verdict : DgVerdict;
END_VAR
VAR_OUTPUT
    SendTrigger : BOOL;         (* for one scan: trigger with PartId, and stamp it with Inputs.NowMs *)
    PartId : DINT;
    LetThrough : BOOL;          (* TRUE while a part that has passed is at the gate *)
    Eject : BOOL;               (* a pulse for each other part; on throughout a TrackingFault *)
    RunInfeed : BOOL;           (* stop the infeed when this is FALSE *)
    StationOk : BOOL;
    TrackingFault : BOOL;       (* latched until Inputs.ResetFault *)
END_VAR
VAR CONSTANT
    PASS_CODE : DINT := 1;
    MAX_ID : DINT := 1000000;
    REMEMBERED : DINT := 8;
END_VAR
VAR
    Eye : DgEye;
    History : DgHistory;
    Tracker : DgTracker;
    Triggers : ARRAY[0..7] OF DgTrigger;
    Slot : DINT;
    DueCount : DINT;
    IsOurs : BOOL;
    IsPass : BOOL;
END_VAR

Eye(Setup := Setup, Inputs := Inputs, Blocked := CameraEye);
SendTrigger := Eye.Arrived AND Setup.MmPerCount > 0.0;
IF SendTrigger THEN
    PartId := (PartId MOD MAX_ID) + 1;
    Slot := PartId MOD REMEMBERED;
    Triggers[Slot].Id := PartId;
    Triggers[Slot].AtMs := Inputs.NowMs;
    Triggers[Slot].AtCount := Inputs.Encoder;
    DueCount := Eye.EdgeCount + REAL_TO_DINT(Setup.CameraToEyeMm / Setup.MmPerCount);
END_IF;

(* The exposure was at least AgeMs ago, however long the trigger or the verdict took on its way. If the belt had gone
   too far by then, the picture may be of the next part. *)
IsOurs := Verdict.Fresh AND Verdict.Lane = Setup.Lane AND Verdict.PartId > 0;
History(Inputs := Inputs, LookUp := IsOurs, AtMs := Inputs.NowMs - Verdict.AgeMs);
IsPass := FALSE;
IF IsOurs THEN
    Slot := Verdict.PartId MOD REMEMBERED;
    IsPass := Verdict.Code = PASS_CODE AND Verdict.Recipe = Setup.Recipe
        AND Triggers[Slot].Id = Verdict.PartId
        AND (Inputs.NowMs - Triggers[Slot].AtMs) <= Setup.DeadlineMs
        AND (Inputs.NowMs - Triggers[Slot].AtMs) >= Verdict.AgeMs - 1
        AND History.Known
        AND ABS(DgTravelMm(Triggers[Slot].AtCount, History.Count, Setup.MmPerCount)) <= Setup.ExposureMm;
END_IF;

Tracker(Setup := Setup, Inputs := Inputs, PartsFromStation := FALSE, OtherFault := Eye.EncoderStuck,
    AddPart := SendTrigger, NewId := PartId, NewDueCount := DueCount,
    Judge := IsOurs, JudgedId := Verdict.PartId, JudgedPass := IsPass);
LetThrough := Tracker.LetThrough;
Eject := Tracker.Eject;
StationOk := Tracker.StationOk;
TrackingFault := Tracker.TrackingFault;
RunInfeed := StationOk AND NOT TrackingFault;
END_FUNCTION_BLOCK
