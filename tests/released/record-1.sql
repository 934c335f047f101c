BEGIN TRANSACTION;
CREATE TABLE results (
        id          INTEGER PRIMARY KEY,
        captured_ms INTEGER NOT NULL,  -- since 1970, UTC
        part_id     TEXT,
        verdict     TEXT NOT NULL,
        reason      TEXT NOT NULL,
        recipe      TEXT NOT NULL,
        score       REAL,
        sent        INTEGER NOT NULL,  -- 0 while it is owed to the history topic
        picture     TEXT,              -- its frame, relative to the record's folder; may since have been trimmed
        late        TEXT,              -- JSON: what the inspection found after the deadline had passed
        spots       TEXT,              -- JSON: where on the part its defects lie
        result      TEXT NOT NULL,     -- JSON, as published
        map         BLOB               -- as `maps.packed` writes it; only with a picture
    );
INSERT INTO "results" VALUES(1,1798867980922,NULL,'pass','ok','housing',48.2435417175293,1,'frames/housing-a718dd5f/train/good/rgb/000000000001.png',NULL,NULL,'{"schema":1,"station":"line1","id":1,"frame":"0","part_id":null,"lane":0,"nest":null,"x_mm":16.35,"y_mm":6.47,"verdict":"pass","reason":"ok","reason_number":0,"detail":"","score":48.2435417175293,"threshold":69.66112213134767,"checks":[{"method":"crossmodal","score":48.2435417175293,"threshold":69.66112213134767}],"defects":[],"recipe":"housing","recipe_number":1,"recipe_sha":"87d5ff750201bf700cd62b3126d8b7cf8c206221a838105ddd5b8416aed76ba2","captured_at":"2027-01-02T05:33:00.922+00:00","valid_until":"2027-01-02T05:34:00.922+00:00","age_ms":47.36,"simulated":true,"verification":false}',X'0B000E009E2CB54099673FC13F9AC043D32C3F41C2A1B440B87D1843000000000000000000000000000000000000000000000000000000000000EE51F351F9510052055207520752065205520052FB51F85100000000E951EE51F451FA51015208520552005203520252F951F55100000000E151E551EB51F251FF5106520552FD51FA51F551F251F05100000000D851DC51E251E851F151FD510252F551EE51ED51EC51EB5100000000D551D451D951E051E451EC51F451EC51E551E551E551E55100000000D251DA51E151E451DD51DD51DF51DD51DB51DC51DE51DF5100000000D251DE51E251E451D751D351D351D151D251D851DC51D95100000000CF51CF51D151D851CF51CB51CB51C851C851D051D751D55100000000C851C651C351C051BE51BE51BE51C051C251C751CC51CF51000000000000000000000000000000000000000000000000000000000000');
INSERT INTO "results" VALUES(2,1798867980995,NULL,'pass','ok','housing',5.48231391906738281267e+01,1,NULL,NULL,NULL,'{"schema":1,"station":"line1","id":2,"frame":"1","part_id":null,"lane":0,"nest":null,"x_mm":-20.79,"y_mm":16.6,"verdict":"pass","reason":"ok","reason_number":0,"detail":"","score":54.82313919067383,"threshold":69.66112213134767,"checks":[{"method":"crossmodal","score":54.82313919067383,"threshold":69.66112213134767}],"defects":[],"recipe":"housing","recipe_number":1,"recipe_sha":"87d5ff750201bf700cd62b3126d8b7cf8c206221a838105ddd5b8416aed76ba2","captured_at":"2027-01-02T05:33:00.995+00:00","valid_until":"2027-01-02T05:34:00.995+00:00","age_ms":38.3,"simulated":true,"verification":false}',NULL);
CREATE INDEX by_time ON results (captured_ms);
CREATE INDEX by_part_id ON results (part_id, captured_ms);
CREATE INDEX by_reason ON results (reason, captured_ms, id, verdict);
CREATE INDEX by_verdict ON results (verdict, captured_ms);
CREATE INDEX by_recipe ON results (recipe, captured_ms);
CREATE INDEX by_recipe_and_reason ON results (recipe, reason, captured_ms, id, verdict);
CREATE INDEX by_recipe_and_verdict ON results (recipe, verdict, captured_ms);
CREATE INDEX unsent ON results (id) WHERE NOT sent;
COMMIT;
PRAGMA user_version = 1;
