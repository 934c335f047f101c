(* Parts of 60 mm on a belt that runs at 300 mm/s, with a station in plc mode. Run it every 10 ms or faster.
   Connect the inputs and outputs to your own I/O, and the two blocks to the link. *)
PROGRAM DgExample
VAR_INPUT
    NowMs : DINT;
    Encoder : DINT;
    CameraEye : BOOL;
    GateEye : BOOL;
    ResetButton : BOOL;
    Status : DgStatus;
END_VAR
VAR_OUTPUT
    Command : DgCommand;
    LetThrough : BOOL;
    Eject : BOOL;
    RunInfeed : BOOL;
END_VAR
VAR
    Setup : DgSetup;
    Inputs : DgInputs;
    Link : DgLink;
    Gate : DgTriggeredGate;
END_VAR

Setup.MmPerCount := 0.1;        (* a wheel of 200 mm round, with 2,000 counts a turn *)
Setup.PartLengthMm := 60.0;
Setup.CameraToEyeMm := 500.0;
Setup.WindowMm := 15.0;
Setup.EyeToGateMm := 40.0;      (* the gate is 52 mm past its eye, and takes 40 ms, or 12 mm, to move *)
Setup.ExposureMm := 30.0;       (* half a part *)
Setup.DebounceMs := 15;
Setup.PulseMs := 80;
Setup.DeadlineMs := 500;
Setup.Lane := 0;
Setup.Recipe := 1;
Setup.MaxLost := 0;

Inputs.NowMs := NowMs;
Inputs.Encoder := Encoder;
Inputs.GateEye := GateEye;
Inputs.StationReady := Status.Ready;
Inputs.Heartbeat := Status.Heartbeat;
Inputs.ResetFault := ResetButton;

Link(NowMs := NowMs, SendTrigger := Gate.SendTrigger, PartId := Gate.PartId, Status := Status, Command := Command);
Gate(Setup := Setup, Inputs := Inputs, CameraEye := CameraEye, Verdict := Link.Verdict);
LetThrough := Gate.LetThrough;
Eject := Gate.Eject;
RunInfeed := Gate.RunInfeed;
END_PROGRAM
