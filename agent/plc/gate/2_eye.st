(* A photo-eye that reports each part once, in spite of bounces, holes in a part, and a belt that creeps back. *)
FUNCTION_BLOCK DgEye
VAR_INPUT
    Setup : DgSetup;
    Inputs : DgInputs;
    Blocked : BOOL;
END_VAR
VAR_OUTPUT
    Arrived : BOOL;             (* for one scan *)
    EdgeCount : DINT;           (* the encoder's count at that part's leading edge *)
    Settling : BOOL;            (* the eye has changed, and is being debounced *)
    EncoderStuck : BOOL;        (* for one scan: the eye has changed twice while the encoder stood still *)
END_VAR
VAR
    Started : BOOL;
    IsBlocked : BOOL;           (* debounced *)
    HasEdge : BOOL;
    Backwards : BOOL;
    ChangedMs : DINT;
    ChangedCount : DINT;
    LastCount : DINT;
    HasMoved : BOOL;            (* the encoder, since the eye's last change *)
    SamePartMm : REAL;
END_VAR

Arrived := FALSE;
EncoderStuck := FALSE;
IF NOT Started OR Inputs.ResetFault THEN
    (* A part that blocks the eye now has no known edge. *)
    Started := TRUE;
    IsBlocked := Blocked;
    HasEdge := FALSE;
    Settling := FALSE;
    HasMoved := TRUE;
    EdgeCount := Inputs.Encoder;
    LastCount := Inputs.Encoder;
END_IF;

IF Inputs.Encoder <> LastCount THEN
    Backwards := (Inputs.Encoder - LastCount) < 0;
    HasMoved := TRUE;
    LastCount := Inputs.Encoder;
END_IF;

(* Forget a part that is long gone. Once the encoder had wrapped, its edge would seem to lie ahead of every other. *)
IF NOT IsBlocked AND DgTravelMm(EdgeCount, Inputs.Encoder, Setup.MmPerCount) > 3.0 * Setup.PartLengthMm THEN
    HasEdge := FALSE;
END_IF;

IF Blocked = IsBlocked THEN
    Settling := FALSE;
ELSIF NOT Settling THEN
    Settling := TRUE;
    ChangedMs := Inputs.NowMs;
    ChangedCount := Inputs.Encoder;
END_IF;

IF Settling AND (Inputs.NowMs - ChangedMs) >= Setup.DebounceMs THEN
    Settling := FALSE;
    IsBlocked := Blocked;
    EncoderStuck := NOT HasMoved;
    HasMoved := FALSE;
    IF IsBlocked THEN
        (* An edge within the last part's length is that part again, and so is its tail when the belt runs back. *)
        SamePartMm := Setup.PartLengthMm - Setup.WindowMm;
        IF Backwards THEN
            SamePartMm := Setup.PartLengthMm + Setup.WindowMm;
        END_IF;
        Arrived := NOT HasEdge OR DgTravelMm(EdgeCount, ChangedCount, Setup.MmPerCount) >= SamePartMm;
        IF Arrived THEN
            EdgeCount := ChangedCount;
            HasEdge := TRUE;
        END_IF;
    END_IF;
ELSIF IsBlocked AND Blocked
    AND DgTravelMm(EdgeCount, Inputs.Encoder, Setup.MmPerCount) > Setup.PartLengthMm + Setup.WindowMm THEN
    (* Blocked for longer than a part: the next one touches it. *)
    Arrived := TRUE;
    EdgeCount := EdgeCount + REAL_TO_DINT(Setup.PartLengthMm / Setup.MmPerCount);
    HasEdge := TRUE;
END_IF;
END_FUNCTION_BLOCK
