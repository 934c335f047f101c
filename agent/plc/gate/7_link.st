(* The PLC's side of the handshake, for OPC UA, EtherNet/IP, S7 and Modbus. MQTT needs none of this file. *)

(* The PLC writes this. *)
TYPE DgCommand : STRUCT
    Trigger : BOOL;
    SetLabel : BOOL;
    PartId : DINT;
    PlcMs : DINT;
    AckId : DINT;
    WantedRecipe : DINT;
    Label : STRING;
END_STRUCT;
END_TYPE

(* The station writes this. *)
TYPE DgStatus : STRUCT
    Ready : BOOL;
    Busy : BOOL;
    ResultValid : BOOL;
    TriggerSeen : BOOL;
    Alarm : BOOL;
    Simulated : BOOL;
    Shadow : BOOL;
    Heartbeat : DINT;
    RecipeNumber : DINT;
    PassCount : DINT;
    RejectCount : DINT;
    FaultCount : DINT;
    ResultId : DINT;
    ResultPartId : DINT;
    ResultRecipe : DINT;
    Verdict : DINT;
    Reason : DINT;
    Lane : DINT;
    AgeMs : DINT;
    ExposedMs : DINT;
    XMm : REAL;
    YMm : REAL;
    ScorePercent : REAL;
    MeasurementCount : DINT;
    MeasurementsOk : DINT;
    Measurements : ARRAY[0..31] OF REAL;
END_STRUCT;
END_TYPE

(* Sends a gate block's triggers and the PLC's clock, and takes each result once. *)
FUNCTION_BLOCK DgLink
VAR_INPUT
    NowMs : DINT;
    SendTrigger : BOOL;
    PartId : DINT;
    Status : DgStatus;
END_VAR
VAR_IN_OUT
    Command : DgCommand;
END_VAR
VAR_OUTPUT
    Verdict : DgVerdict;
END_VAR
VAR CONSTANT
    TRIGGER_MS : DINT := 100;       (* after which a trigger that the station has not seen is withdrawn *)
    UNKNOWN_MM : REAL := -32768.0;
END_VAR

IF Command.Trigger THEN
    Command.Trigger := NOT Status.TriggerSeen AND (NowMs - Command.PlcMs) <= TRIGGER_MS;
ELSE
    Command.PlcMs := NowMs;
    IF SendTrigger THEN
        Command.PartId := PartId;
        Command.Trigger := TRUE;    (* last, as the station may read at any moment *)
    END_IF;
END_IF;

Verdict.Fresh := Status.ResultValid AND Status.ResultId <> Command.AckId;
IF Verdict.Fresh THEN
    Verdict.PartId := Status.ResultPartId;
    Verdict.Lane := Status.Lane;
    Verdict.Code := Status.Verdict;
    Verdict.Recipe := Status.ResultRecipe;
    Verdict.AgeMs := Status.AgeMs;
    Verdict.ExposedMs := Status.ExposedMs;
    Verdict.XMm := Status.XMm;
    IF Status.XMm = UNKNOWN_MM THEN
        Verdict.XMm := 0.0;
    END_IF;
    Command.AckId := Status.ResultId;
END_IF;
END_FUNCTION_BLOCK
