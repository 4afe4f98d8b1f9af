-- No backend may go on with the settings that it has cached for the earlier release.
SELECT webhook._announce_settings(NULL);

-- Roles get their level's new calls as the update commits. Granted any sooner, those would count
-- as part of the extension, and no dump would carry them.
SET CONSTRAINTS webhook.finish_update DEFERRED;
-- On Citus, the coordinator does this for every node.
SELECT webhook._at_commit('update') WHERE NOT webhook._is_worker();
