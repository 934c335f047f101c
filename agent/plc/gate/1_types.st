(* The data types of depthgate's gate blocks. Compile the files in the order of their numbers.
   Encoder counts and clock readings are DINTs that may wrap: only their differences are used. *)

(* One lane of one line. All distances are along the belt. *)
TYPE DgSetup : STRUCT
    MmPerCount : REAL;      (* the encoder must count up as the belt runs forward *)
    PartLengthMm : REAL;
    CameraToEyeMm : REAL;   (* to the gate's eye: from the camera's eye, or in free mode from x = 0 *)
    WindowMm : REAL;        (* how early or late a part may reach the gate's eye; at most a third of a part *)
    EyeToGateMm : REAL;     (* the gate's delay, from its eye until it must act; at least WindowMm *)
    ExposureMm : REAL;      (* plc mode: the belt's greatest travel from a trigger to its exposure *)
    DebounceMs : DINT;      (* an eye must hold a new state for this long *)
    PulseMs : DINT;         (* of Eject *)
    DeadlineMs : DINT;      (* the station's trigger.deadline_ms *)
    Lane : DINT;            (* 0 without lanes, and for a whole fixture *)
    Recipe : DINT;          (* only this recipe's passes count *)
    MaxLost : DINT;         (* mismatches in a row at the gate's eye that do not yet latch TrackingFault *)
END_STRUCT;
END_TYPE

(* What a gate block needs on every scan. *)
TYPE DgInputs : STRUCT
    NowMs : DINT;           (* the PLC's clock *)
    Encoder : DINT;
    GateEye : BOOL;         (* TRUE while a part blocks it *)
    StationReady : BOOL;
    Heartbeat : DINT;
    ResetFault : BOOL;      (* a push button; also set it on the first scan after a restart *)
END_STRUCT;
END_TYPE

TYPE DgVerdict : STRUCT
    Fresh : BOOL;           (* TRUE for one scan with each verdict *)
    PartId : DINT;
    Lane : DINT;
    Code : DINT;            (* 1 is a pass *)
    Recipe : DINT;
    AgeMs : DINT;
    ExposedMs : DINT;       (* the verdict's plc_ms; 0 if it has none *)
    XMm : REAL;             (* 0.0 if it has none *)
END_STRUCT;
END_TYPE

(* A part between the camera and the gate. *)
TYPE DgPart : STRUCT
    InUse : BOOL;
    Id : DINT;
    DueCount : DINT;        (* the encoder's count with its leading edge at the gate's eye *)
    AwaitsVerdict : BOOL;
    AwaitsEye : BOOL;
    Passed : BOOL;
    Ejected : BOOL;
END_STRUCT;
END_TYPE

TYPE DgTrigger : STRUCT
    Id : DINT;
    AtMs : DINT;
    AtCount : DINT;
END_STRUCT;
END_TYPE

(* The belt's travel from one encoder count to another. *)
FUNCTION DgTravelMm : REAL
VAR_INPUT
    FromCount : DINT;
    ToCount : DINT;
    MmPerCount : REAL;
END_VAR
DgTravelMm := DINT_TO_REAL(ToCount - FromCount) * MmPerCount;
END_FUNCTION
