(* Follows parts to the gate by encoder, and works the gate. Both gate blocks use it.

   A part that misses its window at the gate's eye, or one that comes unannounced, may mean that the belt has slipped
   against the encoder. Each pass could then be on the wrong part, so every part under way is rejected. *)
FUNCTION_BLOCK DgTracker
VAR_INPUT
    Setup : DgSetup;
    Inputs : DgInputs;
    PartsFromStation : BOOL;    (* free mode: while the station is away, parts come unannounced *)
    OtherFault : BOOL;          (* latches TrackingFault *)
    AddPart : BOOL;
    NewId : DINT;
    NewDueCount : DINT;
    Judge : BOOL;               (* a part takes only its first verdict *)
    JudgedId : DINT;
    JudgedPass : BOOL;
END_VAR
VAR_OUTPUT
    LetThrough : BOOL;
    Eject : BOOL;
    StationOk : BOOL;
    TrackingFault : BOOL;
END_VAR
VAR CONSTANT
    LAST_PART : DINT := 63;
    SILENCE_MS : DINT := 2000;  (* without a new heartbeat *)
END_VAR
VAR
    Parts : ARRAY[0..63] OF DgPart;
    Eye : DgEye;
    Started : BOOL;
    Alive : BOOL;
    LastBeat : DINT;
    LastBeatMs : DINT;
    LastCount : DINT;
    FarthestCount : DINT;
    Emptying : BOOL;            (* parts from before the start or the reset may still come *)
    EmptyingFrom : DINT;
    Clearing : BOOL;            (* such parts may be between the gate's eye and the gate *)
    ClearingFrom : DINT;
    LostInARow : DINT;
    Mismatch : BOOL;
    MustAddNew : BOOL;
    MustAddUnknown : BOOL;
    PassAtGate : BOOL;
    RejectAtGate : BOOL;
    Pulsing : BOOL;
    PulseFromMs : DINT;
    PastMm : REAL;
    Slot : DINT;
END_VAR

IF NOT Started THEN
    LastBeat := Inputs.Heartbeat;
END_IF;
IF NOT Started OR Inputs.ResetFault THEN
    Started := TRUE;
    TrackingFault := FALSE;
    LostInARow := 0;
    LastCount := Inputs.Encoder;
    FarthestCount := Inputs.Encoder;
    Emptying := TRUE;
    EmptyingFrom := Inputs.Encoder;
    Clearing := TRUE;
    ClearingFrom := Inputs.Encoder;
    FOR Slot := 0 TO LAST_PART DO
        Parts[Slot].AwaitsVerdict := FALSE;
        Parts[Slot].AwaitsEye := FALSE;
        Parts[Slot].Passed := FALSE;
        (* What is no longer between camera and gate was counted before the encoder jumped. *)
        PastMm := DgTravelMm(Parts[Slot].DueCount, Inputs.Encoder, Setup.MmPerCount);
        IF PastMm < -(Setup.CameraToEyeMm + Setup.PartLengthMm) THEN
            Parts[Slot].InUse := FALSE;
        END_IF;
    END_FOR;
END_IF;

(* No eye will report a part that was at or past the gate's eye then, so all that comes from there is ejected. *)
IF DgTravelMm(ClearingFrom, Inputs.Encoder, Setup.MmPerCount) > Setup.EyeToGateMm THEN
    Clearing := FALSE;
END_IF;
IF Inputs.ResetFault OR (Clearing AND Inputs.Encoder <> LastCount) THEN
    Pulsing := TRUE;
    PulseFromMs := Inputs.NowMs;
END_IF;

(* The station *)
IF Inputs.Heartbeat <> LastBeat THEN
    Alive := TRUE;
    LastBeat := Inputs.Heartbeat;
    LastBeatMs := Inputs.NowMs;
ELSIF (Inputs.NowMs - LastBeatMs) > SILENCE_MS THEN
    Alive := FALSE;
END_IF;
StationOk := Inputs.StationReady AND Alive;

IF PartsFromStation AND NOT StationOk THEN
    Emptying := TRUE;
    EmptyingFrom := Inputs.Encoder;
ELSIF DgTravelMm(EmptyingFrom, Inputs.Encoder, Setup.MmPerCount) > Setup.CameraToEyeMm + Setup.PartLengthMm THEN
    Emptying := FALSE;
END_IF;

(* The set-up and the encoder *)
Eye(Setup := Setup, Inputs := Inputs, Blocked := Inputs.GateEye);
IF (Inputs.Encoder - FarthestCount) > 0 THEN
    FarthestCount := Inputs.Encoder;
END_IF;
IF Setup.MmPerCount <= 0.0 OR Setup.WindowMm <= 0.0
    OR 3.0 * Setup.WindowMm > Setup.PartLengthMm OR Setup.EyeToGateMm < Setup.WindowMm
    OR ABS(DgTravelMm(LastCount, Inputs.Encoder, Setup.MmPerCount)) > Setup.WindowMm
    OR DgTravelMm(Inputs.Encoder, FarthestCount, Setup.MmPerCount) > Setup.PartLengthMm
    OR Eye.EncoderStuck OR OtherFault THEN
    TrackingFault := TRUE;
END_IF;
LastCount := Inputs.Encoder;

(* The gate's eye *)
Mismatch := FALSE;
MustAddUnknown := Eye.Arrived;
FOR Slot := 0 TO LAST_PART DO
    IF Parts[Slot].InUse AND Parts[Slot].AwaitsEye THEN
        IF Eye.Arrived
            AND ABS(DgTravelMm(Parts[Slot].DueCount, Eye.EdgeCount, Setup.MmPerCount)) <= Setup.WindowMm THEN
            Parts[Slot].AwaitsEye := FALSE;
            Parts[Slot].AwaitsVerdict := FALSE;
            Parts[Slot].DueCount := Eye.EdgeCount;
            MustAddUnknown := FALSE;
            LostInARow := 0;
        ELSIF NOT Eye.Settling
            AND DgTravelMm(Parts[Slot].DueCount, Inputs.Encoder, Setup.MmPerCount) > Setup.WindowMm THEN
            Parts[Slot].AwaitsEye := FALSE;
            Parts[Slot].AwaitsVerdict := FALSE;
            Parts[Slot].Passed := FALSE;
            Mismatch := TRUE;
        END_IF;
    END_IF;
END_FOR;
Mismatch := Mismatch OR (MustAddUnknown AND NOT Emptying);
IF Mismatch THEN
    LostInARow := LostInARow + 1;
    TrackingFault := TrackingFault OR LostInARow > Setup.MaxLost;
END_IF;

(* New parts, verdicts, and the gate *)
MustAddNew := AddPart;
PassAtGate := FALSE;
RejectAtGate := FALSE;
FOR Slot := 0 TO LAST_PART DO
    IF NOT Parts[Slot].InUse AND (MustAddNew OR MustAddUnknown) THEN
        Parts[Slot].InUse := TRUE;
        Parts[Slot].Passed := FALSE;
        Parts[Slot].Ejected := FALSE;
        Parts[Slot].AwaitsVerdict := MustAddNew;
        Parts[Slot].AwaitsEye := MustAddNew;
        IF MustAddNew THEN
            Parts[Slot].Id := NewId;
            Parts[Slot].DueCount := NewDueCount;
            MustAddNew := FALSE;
        ELSE
            Parts[Slot].DueCount := Eye.EdgeCount;
            MustAddUnknown := FALSE;
        END_IF;
    END_IF;

    IF Parts[Slot].InUse THEN
        IF Judge AND Parts[Slot].AwaitsVerdict AND Parts[Slot].Id = JudgedId THEN
            Parts[Slot].AwaitsVerdict := FALSE;
            Parts[Slot].Passed := JudgedPass AND StationOk;
        END_IF;
        IF TrackingFault OR (Mismatch AND Parts[Slot].AwaitsEye) THEN
            Parts[Slot].AwaitsVerdict := FALSE;
            Parts[Slot].Passed := FALSE;
        END_IF;

        PastMm := DgTravelMm(Parts[Slot].DueCount, Inputs.Encoder, Setup.MmPerCount) - Setup.EyeToGateMm;
        IF PastMm > Setup.PartLengthMm THEN
            Parts[Slot].InUse := FALSE;
        ELSIF PastMm >= 0.0 THEN
            IF Parts[Slot].Passed AND NOT Parts[Slot].AwaitsEye THEN
                PassAtGate := TRUE;
            ELSE
                RejectAtGate := TRUE;
                IF NOT Parts[Slot].Ejected THEN
                    Parts[Slot].Ejected := TRUE;
                    Pulsing := TRUE;
                    PulseFromMs := Inputs.NowMs;
                END_IF;
            END_IF;
        END_IF;
    END_IF;
END_FOR;
IF MustAddNew OR MustAddUnknown THEN    (* more parts than slots *)
    TrackingFault := TRUE;
END_IF;

IF (Inputs.NowMs - PulseFromMs) >= Setup.PulseMs THEN
    Pulsing := FALSE;
END_IF;
LetThrough := PassAtGate AND NOT RejectAtGate AND NOT TrackingFault;
Eject := Pulsing OR TrackingFault;
END_FUNCTION_BLOCK
