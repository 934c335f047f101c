(* Remembers the encoder for the last five seconds. Call it on every scan, and again for each further look-up. *)
FUNCTION_BLOCK DgHistory
VAR_INPUT
    Inputs : DgInputs;
    LookUp : BOOL;
    AtMs : DINT;
END_VAR
VAR_OUTPUT
    Known : BOOL;               (* FALSE if AtMs is too long ago, or still to come *)
    Count : DINT;               (* the encoder's count at AtMs *)
END_VAR
VAR CONSTANT
    SAMPLES : DINT := 512;
    SAMPLE_MS : DINT := 10;
END_VAR
VAR
    TimesMs : ARRAY[0..511] OF DINT;
    Counts : ARRAY[0..511] OF DINT;
    Newest : DINT;
    Filled : DINT;
    Back : DINT;
    Slot : DINT;
    LaterMs : DINT;
    LaterCount : DINT;
    Share : REAL;
END_VAR

IF Inputs.ResetFault OR (Inputs.NowMs - TimesMs[Newest]) < 0 THEN
    Filled := 0;
END_IF;
IF Filled = 0 OR (Inputs.NowMs - TimesMs[Newest]) >= SAMPLE_MS THEN
    Newest := (Newest + 1) MOD SAMPLES;
    TimesMs[Newest] := Inputs.NowMs;
    Counts[Newest] := Inputs.Encoder;
    IF Filled < SAMPLES THEN
        Filled := Filled + 1;
    END_IF;
END_IF;

Known := FALSE;
Count := Inputs.Encoder;
IF LookUp AND (Inputs.NowMs - AtMs) >= 0 THEN
    LaterMs := Inputs.NowMs;
    LaterCount := Inputs.Encoder;
    FOR Back := 0 TO Filled - 1 DO
        Slot := (Newest - Back + SAMPLES) MOD SAMPLES;
        IF (AtMs - TimesMs[Slot]) >= 0 THEN
            Known := TRUE;
            Count := Counts[Slot];
            IF LaterMs <> TimesMs[Slot] THEN
                Share := DINT_TO_REAL(AtMs - TimesMs[Slot]) / DINT_TO_REAL(LaterMs - TimesMs[Slot]);
                Count := Count + REAL_TO_DINT(Share * DINT_TO_REAL(LaterCount - Count));
            END_IF;
            EXIT;
        END_IF;
        LaterMs := TimesMs[Slot];
        LaterCount := Counts[Slot];
    END_FOR;
END_IF;
END_FUNCTION_BLOCK
