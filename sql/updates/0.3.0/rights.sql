-- Everyone could call this, and so get past the limit of payload(). Made anew, it is private.

DROP FUNCTION IF EXISTS webhook._jsonb_text;
