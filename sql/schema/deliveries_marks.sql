-- The text of the two signed fields that a definition names as `mode` and `account`.

ALTER TYPE webhook._opened ADD ATTRIBUTE mode text COLLATE "C", ADD ATTRIBUTE account text COLLATE "C";
