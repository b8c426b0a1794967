INSERT INTO inorder.audit (id, at, role, actor, action, subject, detail, note, done) VALUES
	(1, '2027-01-02 18:18:51.416474+00', 'inorder_operator', 'fixture', 'seed', '1 cursor', 'SELECT ''order'', ''seeded'', 7', '', true),
	(2, '2027-01-02 18:18:53.030669+00', 'inorder_operator', 'fixture', 'skip dead_letter', 'order/skipped', 'versions 1 to 1', 'too large', true);
INSERT INTO inorder.consumer_cursors (next_version, latest_at, was_version, was_latest_at, abandoned_at, waiting, consumer, aggregate_type, aggregate_id, last_id, was_id) VALUES
	(3, '2027-01-02 18:18:51.41941+00', 2, '2027-01-02 18:18:51.419087+00', NULL, false, 'billing', 'order', 'published', '338ed00b-c74d-439e-8e66-73b8ab46cf97', '665c492e-75c4-47d5-9be9-b8ec14c2be89'),
	(1, '0001-01-01 00:00:00+00', 0, NULL, NULL, true, 'billing', 'order', 'lost', '', ''),
	(3, '2027-01-02 18:18:51.546693+00', 2, '2027-01-02 18:18:51.496395+00', NULL, false, 'checkout', 'saga.replies', '56914a20-8dbb-4327-83a4-47079293a1bf/stock', 'ac07e75a-680a-4df5-873e-5371af3c6f2c', '9db68457-fdce-4b4f-ac6d-a138e1b0f780'),
	(2, '2027-01-02 18:18:51.422449+00', 0, NULL, NULL, false, 'billing', 'order', 'given-id', 'published', ''),
	(4, '2027-01-02 18:18:51.533617+00', 3, '2027-01-02 18:18:51.533526+00', NULL, false, 'stock', 'stock.commands', 'dfef317d-6d09-4760-9e5a-47a13654a70e', 'b61a5ba9-e3b9-431b-9cb3-0abea9004414', 'e4cae87e-3f1c-421a-8ef7-b7f3d439f5f9'),
	(4, '2027-01-02 18:18:51.536252+00', 3, '2027-01-02 18:18:51.53617+00', NULL, false, 'stock', 'stock.commands', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04', 'e4fcce0f-6512-4530-a81c-f990fb7b3d7e', 'e8f5b034-45a0-4b33-a78f-46c08fa360db'),
	(4, '2027-01-02 18:18:51.542863+00', 3, '2027-01-02 18:18:51.540117+00', NULL, false, 'checkout', 'saga.replies', 'dfef317d-6d09-4760-9e5a-47a13654a70e/stock', '54e1b17c-f749-44cf-be9d-2518c8cb8261', '8b06bbb3-5d42-4a13-996f-5140f57522c3'),
	(1, '0001-01-01 00:00:00+00', 0, NULL, NULL, true, 'billing', 'order', 'shelved', '', ''),
	(4, '2027-01-02 18:18:51.539858+00', 3, '2027-01-02 18:18:51.539773+00', NULL, false, 'stock', 'stock.commands', '101fb887-4c16-44da-9794-3914b39d0cac', '72b5e1aa-f511-4e7f-b96a-4f87d83914ec', '613ca6c5-1cc4-4e84-8be1-f2520d52ba22'),
	(3, '2027-01-02 18:18:51.540942+00', 2, '2027-01-02 18:18:51.484319+00', NULL, false, 'checkout', 'saga.replies', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04/stock', 'f147d5c7-f911-4ab4-b84f-9a3fb1f0b787', 'e151d6a2-792a-4165-a99b-e35a75082ec7'),
	(4, '2027-01-02 18:18:51.540711+00', 3, '2027-01-02 18:18:51.54064+00', NULL, false, 'stock', 'stock.commands', '56914a20-8dbb-4327-83a4-47079293a1bf', 'c7b3f400-2297-45ed-959b-f79089fc2b48', 'ead79301-2978-4390-a035-bb04925090e8'),
	(3, '2027-01-02 18:18:51.545061+00', 2, '2027-01-02 18:18:51.498947+00', NULL, false, 'stock', 'stock.commands', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab', 'c1967b54-b0fe-42d2-9e20-6a6146f35123', 'b0465af1-91d9-4231-8960-d7129f48b00b'),
	(3, '2027-01-02 18:18:51.426952+00', 3, '2027-01-02 18:18:51.426952+00', NULL, true, 'billing', 'order', 'forked', 'forked2', 'forked2'),
	(4, '2027-01-02 18:18:51.548152+00', 3, '2027-01-02 18:18:51.545386+00', NULL, false, 'checkout', 'saga.replies', '101fb887-4c16-44da-9794-3914b39d0cac/stock', '27d84ad9-6849-45ff-b574-652079599c55', 'da246717-3251-427e-82e0-1bf4fcdb0c42'),
	(2, '2027-01-02 18:18:51.457665+00', 0, NULL, NULL, false, 'stock', 'stock.commands', '377abb0a-b21a-49de-8dcd-b4f98e8c1e5f', 'c2829530-2918-4bea-9b30-18f6a02d813f', ''),
	(2, '2027-01-02 18:18:51.463357+00', 0, NULL, NULL, false, 'stock', 'stock.commands', '3d3e4ef7-0762-44bf-bf3b-42a441e2b465', '86fa72fc-9bd7-4080-a3e9-6fffa4894a01', ''),
	(2, '2027-01-02 18:18:51.4674+00', 0, NULL, NULL, false, 'stock', 'stock.commands', 'e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2', 'e4af8f77-bc13-4a86-81d5-65c1c34e1baa', ''),
	(2, '2027-01-02 18:18:51.461015+00', 0, NULL, NULL, false, 'stock', 'stock.commands', '53419484-3dea-4473-9ad1-300f1fe988ac', '7f1cb564-d710-4d57-871a-23137a7cbef8', ''),
	(2, '2027-01-02 18:18:51.48337+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', '377abb0a-b21a-49de-8dcd-b4f98e8c1e5f/stock', '38b4cbd1-3ef1-4f31-9d2e-1885d57397f6', ''),
	(2, '2027-01-02 18:18:51.490699+00', 0, NULL, NULL, false, 'stock', 'stock.commands', '4268b480-7b94-43b8-b0c6-884c720e279e', '8b9a93c7-2d43-4b01-a901-bfc5e2561d8b', ''),
	(2, '2027-01-02 18:18:51.487949+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', 'e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2/stock', 'fb8cc905-0161-4619-b126-7b0cb35c7983', ''),
	(2, '2027-01-02 18:18:51.495854+00', 0, NULL, NULL, false, 'stock', 'stock.commands', '73a2817d-c58a-4638-a2ca-92bdbf885848', '30dad78a-5bc4-4936-a2f9-24fbf8d02201', ''),
	(2, '2027-01-02 18:18:51.497761+00', 0, NULL, NULL, false, 'stock', 'stock.commands', 'c50ac342-31fc-43a1-9fb0-9c73be8e1013', 'fe5ab0e0-b9b1-4a11-899a-9f4d86ec41cb', ''),
	(2, '2027-01-02 18:18:51.503149+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', '4268b480-7b94-43b8-b0c6-884c720e279e/stock', '893cc09a-d3e8-490d-a424-4af5b6324747', ''),
	(2, '2027-01-02 18:18:51.507723+00', 0, NULL, NULL, false, 'stock', 'stock.commands', 'fed8eb78-6971-4b09-832e-87fb55f95418', 'ef40ea25-b3e9-49f6-9456-1c2d1aa8c614', ''),
	(2, '2027-01-02 18:18:51.508188+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', 'c50ac342-31fc-43a1-9fb0-9c73be8e1013/stock', '6015d4a8-e0d9-4881-b1b3-8019026b44b6', ''),
	(3, '2027-01-02 18:18:51.547974+00', 2, '2027-01-02 18:18:51.505408+00', NULL, false, 'stock', 'stock.commands', '358949e7-a3d5-4c12-8398-25af4a3b1fff', 'ad65098f-31af-4843-90e8-7b823eed0292', '2ee426cc-7e12-4f9f-8643-ddf9b7297fda'),
	(3, '2027-01-02 18:18:51.550589+00', 2, '2027-01-02 18:18:51.508129+00', NULL, false, 'checkout', 'saga.replies', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab/stock', '5b1a8b19-1120-4c26-b06b-60fa11b93e18', '5026c5f1-521d-48f7-afab-9fa3d4dfaa59'),
	(2, '2027-01-02 18:18:51.553022+00', 0, NULL, NULL, false, 'billing', 'order', 'completed', '7f1a5204-b545-43ff-8fa0-8e4f2b5567cd', ''),
	(2, '2027-01-02 18:18:51.431444+00', 2, '2027-01-02 18:18:51.431444+00', '2027-01-02 18:18:51.431444+00', true, 'billing', 'order', 'adopted', '', ''),
	(2, '2027-01-02 18:18:52.985151+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', 'efe6918f-ccbe-4685-b77d-b765e2db6152/stock', 'a0677663-20cd-4191-aff4-72a2943df16e', ''),
	(1, '0001-01-01 00:00:00+00', 1, '0001-01-01 00:00:00+00', NULL, true, 'billing', 'order', 'failed', '', ''),
	(2, '2027-01-02 18:18:51.508959+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', '73a2817d-c58a-4638-a2ca-92bdbf885848/stock', 'b49661b7-fd48-41a2-829c-eecd4f311098', ''),
	(2, '2027-01-02 18:18:51.513834+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', 'fed8eb78-6971-4b09-832e-87fb55f95418/stock', '3b742a4a-e580-4b39-9e20-445c8cd4ac17', ''),
	(2, '2027-01-02 18:18:51.523958+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', '4b591a4f-988b-4ed2-9795-852248be42d3/stock', '4b81e494-fd0d-4d95-af83-edbca547514f', ''),
	(3, '2027-01-02 18:18:51.55184+00', 2, '2027-01-02 18:18:51.518933+00', NULL, false, 'checkout', 'saga.replies', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f/stock', '05487474-8c32-46fd-9d91-725cc459b8d8', 'b54eaafc-f4ca-4c51-804b-e495f417fef9'),
	(3, '2027-01-02 18:18:51.54615+00', 2, '2027-01-02 18:18:51.509604+00', NULL, false, 'stock', 'stock.commands', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f', '0cb85d73-a026-44a8-a48e-ada5389e90fd', 'cc90b415-6fe9-47ab-af3c-e3d1afc6c4b2'),
	(2, '2027-01-02 18:18:51.513514+00', 0, NULL, NULL, false, 'checkout', 'saga.replies', '358949e7-a3d5-4c12-8398-25af4a3b1fff/stock', '719a8a1d-17e0-46cb-9371-909f4fb55f76', ''),
	(2, '2027-01-02 18:18:51.516975+00', 0, NULL, NULL, false, 'stock', 'stock.commands', '4b591a4f-988b-4ed2-9795-852248be42d3', 'fcb985ac-7f0e-4855-90ed-a02415d75644', ''),
	(2, '2027-01-02 18:18:51.522456+00', 0, NULL, NULL, false, 'stock', 'stock.commands', 'efe6918f-ccbe-4685-b77d-b765e2db6152', '0210ead4-bdd5-4ba9-aae5-28288b1096ab', '');
INSERT INTO inorder.cursors (next_version, advanced_at, longest_wait, aggregate_type, aggregate_id, last_id) VALUES
	(8, '2027-01-02 18:18:51.417237+00', '00:00:00', 'order', 'seeded', ''),
	(3, '2027-01-02 18:18:51.519448+00', '00:00:00.09826', 'order', 'failed', '38154bf7-42d1-4d85-9904-7a8e7ad41fd5'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.096999', 'order', 'given-id', 'published'),
	(3, '2027-01-02 18:18:51.519448+00', '00:00:00.098746', 'order', 'lost', '3ad09481-bb51-42dc-9f8a-6d828ade7de7'),
	(3, '2027-01-02 18:18:51.519448+00', '00:00:00.100361', 'order', 'published', '338ed00b-c74d-439e-8e66-73b8ab46cf97'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.036078', 'saga.replies', '377abb0a-b21a-49de-8dcd-b4f98e8c1e5f/stock', '38b4cbd1-3ef1-4f31-9d2e-1885d57397f6'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.016299', 'saga.replies', '4268b480-7b94-43b8-b0c6-884c720e279e/stock', '893cc09a-d3e8-490d-a424-4af5b6324747'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.031499', 'saga.replies', 'e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2/stock', 'fb8cc905-0161-4619-b126-7b0cb35c7983'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.061783', 'stock.commands', '377abb0a-b21a-49de-8dcd-b4f98e8c1e5f', 'c2829530-2918-4bea-9b30-18f6a02d813f'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.056091', 'stock.commands', '3d3e4ef7-0762-44bf-bf3b-42a441e2b465', '86fa72fc-9bd7-4080-a3e9-6fffa4894a01'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.028749', 'stock.commands', '4268b480-7b94-43b8-b0c6-884c720e279e', '8b9a93c7-2d43-4b01-a901-bfc5e2561d8b'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.058433', 'stock.commands', '53419484-3dea-4473-9ad1-300f1fe988ac', '7f1cb564-d710-4d57-871a-23137a7cbef8'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.023594', 'stock.commands', '73a2817d-c58a-4638-a2ca-92bdbf885848', '30dad78a-5bc4-4936-a2f9-24fbf8d02201'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.021687', 'stock.commands', 'c50ac342-31fc-43a1-9fb0-9c73be8e1013', 'fe5ab0e0-b9b1-4a11-899a-9f4d86ec41cb'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.052048', 'stock.commands', 'e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2', 'e4af8f77-bc13-4a86-81d5-65c1c34e1baa'),
	(2, '2027-01-02 18:18:51.519448+00', '00:00:00.011725', 'stock.commands', 'fed8eb78-6971-4b09-832e-87fb55f95418', 'ef40ea25-b3e9-49f6-9456-1c2d1aa8c614'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.0596', 'order', 'completed', '7f1a5204-b545-43ff-8fa0-8e4f2b5567cd'),
	(4, '2027-01-02 18:18:51.612622+00', '00:00:00.067236', 'saga.replies', '101fb887-4c16-44da-9794-3914b39d0cac/stock', '27d84ad9-6849-45ff-b574-652079599c55'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.099108', 'saga.replies', '358949e7-a3d5-4c12-8398-25af4a3b1fff/stock', '719a8a1d-17e0-46cb-9371-909f4fb55f76'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.088664', 'saga.replies', '4b591a4f-988b-4ed2-9795-852248be42d3/stock', '4b81e494-fd0d-4d95-af83-edbca547514f'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.065929', 'saga.replies', '56914a20-8dbb-4327-83a4-47079293a1bf/stock', 'ac07e75a-680a-4df5-873e-5371af3c6f2c'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.103663', 'saga.replies', '73a2817d-c58a-4638-a2ca-92bdbf885848/stock', 'b49661b7-fd48-41a2-829c-eecd4f311098'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.093689', 'saga.replies', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f/stock', '05487474-8c32-46fd-9d91-725cc459b8d8'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.062033', 'saga.replies', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab/stock', '5b1a8b19-1120-4c26-b06b-60fa11b93e18'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.07168', 'saga.replies', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04/stock', 'f147d5c7-f911-4ab4-b84f-9a3fb1f0b787'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.104434', 'saga.replies', 'c50ac342-31fc-43a1-9fb0-9c73be8e1013/stock', '6015d4a8-e0d9-4881-b1b3-8019026b44b6'),
	(4, '2027-01-02 18:18:51.612622+00', '00:00:00.072505', 'saga.replies', 'dfef317d-6d09-4760-9e5a-47a13654a70e/stock', '54e1b17c-f749-44cf-be9d-2518c8cb8261'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.098788', 'saga.replies', 'fed8eb78-6971-4b09-832e-87fb55f95418/stock', '3b742a4a-e580-4b39-9e20-445c8cd4ac17'),
	(4, '2027-01-02 18:18:51.612622+00', '00:00:00.072849', 'stock.commands', '101fb887-4c16-44da-9794-3914b39d0cac', '72b5e1aa-f511-4e7f-b96a-4f87d83914ec'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.064648', 'stock.commands', '358949e7-a3d5-4c12-8398-25af4a3b1fff', 'ad65098f-31af-4843-90e8-7b823eed0292'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.095647', 'stock.commands', '4b591a4f-988b-4ed2-9795-852248be42d3', 'fcb985ac-7f0e-4855-90ed-a02415d75644'),
	(4, '2027-01-02 18:18:51.612622+00', '00:00:00.071982', 'stock.commands', '56914a20-8dbb-4327-83a4-47079293a1bf', 'c7b3f400-2297-45ed-959b-f79089fc2b48'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.103018', 'stock.commands', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f', '0cb85d73-a026-44a8-a48e-ada5389e90fd'),
	(3, '2027-01-02 18:18:51.612622+00', '00:00:00.067561', 'stock.commands', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab', 'c1967b54-b0fe-42d2-9e20-6a6146f35123'),
	(4, '2027-01-02 18:18:51.612622+00', '00:00:00.076452', 'stock.commands', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04', 'e4fcce0f-6512-4530-a81c-f990fb7b3d7e'),
	(4, '2027-01-02 18:18:51.612622+00', '00:00:00.079096', 'stock.commands', 'dfef317d-6d09-4760-9e5a-47a13654a70e', 'b61a5ba9-e3b9-431b-9cb3-0abea9004414'),
	(3, '2027-01-02 18:18:52.864879+00', '00:00:00.170434', 'order', 'shelved', '0f7963f8-57be-45da-9499-34dc42bdba66'),
	(2, '2027-01-02 18:18:51.612622+00', '00:00:00.090166', 'stock.commands', 'efe6918f-ccbe-4685-b77d-b765e2db6152', '0210ead4-bdd5-4ba9-aae5-28288b1096ab'),
	(2, '2027-01-02 18:18:53.006363+00', '00:00:00.021212', 'saga.replies', 'efe6918f-ccbe-4685-b77d-b765e2db6152/stock', 'a0677663-20cd-4191-aff4-72a2943df16e');
INSERT INTO inorder.epoch (single, token) VALUES
	(true, '3925ca65-0b66-417b-bf9e-c7b1dad49a16');
INSERT INTO inorder.events (version, xid, seq, created_at, hash, size, shard, id_given, skipped, aggregate_type, aggregate_id, id, event_type, headers, payload) VALUES
	(1, '736', 1, '2027-01-02 18:18:51.286351+00', 2025282507, 15, 11, false, false, 'order', 'dead-letter', '80ef6d96-da69-44f3-aebe-ce85cc8a4f81', 'Changed', '{"by": "shop"}', '1'),
	(2, '737', 2, '2027-01-02 18:18:51.290461+00', 2025282507, 15, 11, false, false, 'order', 'dead-letter', '085b1b7b-c285-486c-8de0-f88706024734', 'Changed', '{"by": "shop"}', '2'),
	(1, '739', 3, '2027-01-02 18:18:51.293012+00', 2044135507, 15, 19, false, false, 'order', 'retried', '3d4a3b7a-6e3f-4f5b-91c1-a5865af834d9', 'Changed', '{"by": "shop"}', '1'),
	(2, '740', 4, '2027-01-02 18:18:51.295307+00', 2044135507, 15, 19, false, false, 'order', 'retried', '81105a61-4a55-46e8-8860-f04077c274dc', 'Changed', '{"by": "shop"}', '2'),
	(2, '743', 6, '2027-01-02 18:18:51.298272+00', 998316386, 15, 2, false, false, 'order', 'skipped', '73f75aa7-8d71-47f6-ae2a-1d875ff0c9e0', 'Changed', '{"by": "shop"}', '2'),
	(1, '751', 7, '2027-01-02 18:18:51.419087+00', 663418506, 15, 10, false, false, 'order', 'published', '665c492e-75c4-47d5-9be9-b8ec14c2be89', 'Changed', '{"by": "shop"}', '1'),
	(2, '752', 8, '2027-01-02 18:18:51.41941+00', 663418506, 15, 10, false, false, 'order', 'published', '338ed00b-c74d-439e-8e66-73b8ab46cf97', 'Changed', '{"by": "shop"}', '2'),
	(1, '753', 9, '2027-01-02 18:18:51.419691+00', 1569105373, 15, 29, false, false, 'order', 'unavailable', 'f44c3e0a-5ebc-4cca-a803-f0bb2088d73e', 'Changed', '{"by": "shop"}', '1'),
	(2, '754', 10, '2027-01-02 18:18:51.419958+00', 1569105373, 15, 29, false, false, 'order', 'unavailable', '0e10f554-a90f-4e65-b0fb-38bda3c01cff', 'Changed', '{"by": "shop"}', '2'),
	(1, '755', 11, '2027-01-02 18:18:51.420205+00', 259640096, 15, 0, false, false, 'order', 'refused', '7631003a-7b42-4097-9422-6273d1d14e17', 'Changed', '{"by": "shop"}', '1'),
	(2, '756', 12, '2027-01-02 18:18:51.420458+00', 259640096, 15, 0, false, false, 'order', 'refused', '10ac1ad9-e04c-47fb-a62e-e59d17cc42fa', 'Changed', '{"by": "shop"}', '2'),
	(1, '757', 13, '2027-01-02 18:18:51.420702+00', 498044080, 15, 16, false, false, 'order', 'lost', '6eddf797-b333-41b9-9a11-db0d5ec81e8f', 'Changed', '{"by": "shop"}', '1'),
	(2, '758', 14, '2027-01-02 18:18:51.420949+00', 498044080, 15, 16, false, false, 'order', 'lost', '3ad09481-bb51-42dc-9f8a-6d828ade7de7', 'Changed', '{"by": "shop"}', '2'),
	(1, '759', 15, '2027-01-02 18:18:51.421188+00', 2139177182, 15, 30, false, false, 'order', 'failed', '7fccbaa5-899b-4b0c-80a1-d3a7004c1604', 'Changed', '{"by": "shop"}', '1'),
	(2, '760', 16, '2027-01-02 18:18:51.421448+00', 2139177182, 15, 30, false, false, 'order', 'failed', '38154bf7-42d1-4d85-9904-7a8e7ad41fd5', 'Changed', '{"by": "shop"}', '2'),
	(2, '761', 17, '2027-01-02 18:18:51.422072+00', 228608313, 15, 25, false, false, 'order', 'gap', '008f54e5-f183-4c39-aa71-2c4f94364544', 'Changed', '{"by": "shop"}', '2'),
	(1, '762', 18, '2027-01-02 18:18:51.422449+00', 1383973362, 15, 18, true, false, 'order', 'given-id', 'published', 'Changed', '{"by": "shop"}', '1'),
	(1, '763', 19, '2027-01-02 18:18:51.423591+00', 597396432, 15, 16, false, false, 'order', 'shelved', '49302ce2-d357-4f44-96e3-1fc465639279', 'Changed', '{"by": "shop"}', '1'),
	(1, '794', 65, '2027-01-02 18:18:51.455989+00', 692994711, 202, 23, false, false, 'stock.commands', 'dfef317d-6d09-4760-9e5a-47a13654a70e', 'c749e751-1ab0-45eb-94f1-66cb1c1b1a53', 'Reserve', NULL, '{"command_id":"502b75b6-53fe-80e3-8fe4-5b8291c99470","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.4533Z","body":""}'),
	(1, '808', 66, '2027-01-02 18:18:51.457665+00', 991861427, 202, 19, false, false, 'stock.commands', '377abb0a-b21a-49de-8dcd-b4f98e8c1e5f', 'c2829530-2918-4bea-9b30-18f6a02d813f', 'Reserve', NULL, '{"command_id":"b7cabd6e-4192-8513-8d77-875360ba0e0f","saga_id":"refused","instance":"377abb0a-b21a-49de-8dcd-b4f98e8c1e5f","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.457294Z","body":""}'),
	(1, '823', 67, '2027-01-02 18:18:51.461015+00', 1371167908, 209, 4, false, false, 'stock.commands', '53419484-3dea-4473-9ad1-300f1fe988ac', '7f1cb564-d710-4d57-871a-23137a7cbef8', 'Reserve', NULL, '{"command_id":"b0125aee-6901-8bb7-81cc-1e2ebf02f142","saga_id":"reply-deferred","instance":"53419484-3dea-4473-9ad1-300f1fe988ac","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.460571Z","body":""}'),
	(1, '829', 68, '2027-01-02 18:18:51.463357+00', 1106824730, 207, 26, false, false, 'stock.commands', '3d3e4ef7-0762-44bf-bf3b-42a441e2b465', '86fa72fc-9bd7-4080-a3e9-6fffa4894a01', 'Reserve', NULL, '{"command_id":"dae1fc25-2dc1-8ff3-a383-ec7fa077a51a","saga_id":"reply-unsent","instance":"3d3e4ef7-0762-44bf-bf3b-42a441e2b465","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.462731Z","body":""}'),
	(1, '834', 69, '2027-01-02 18:18:51.4674+00', 608320466, 207, 18, false, false, 'stock.commands', 'e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2', 'e4af8f77-bc13-4a86-81d5-65c1c34e1baa', 'Reserve', NULL, '{"command_id":"c2497595-53b6-8e38-aa64-de3ddd5292e5","saga_id":"call-failing","instance":"e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.466144Z","body":""}'),
	(1, '841', 70, '2027-01-02 18:18:51.470955+00', 1541470133, 208, 21, false, false, 'stock.commands', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04', 'e6722e43-b6cc-441d-b0a0-e3fbc68ab5f6', 'Reserve', NULL, '{"command_id":"6404b590-9af7-811d-b37f-b2208903bb50","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.470529Z","body":""}'),
	(1, '835', 129, '2027-01-02 18:18:51.474332+00', 1461111765, 154, 21, false, false, 'saga.replies', 'dfef317d-6d09-4760-9e5a-47a13654a70e/stock', '832a256c-4d86-4bdb-8a54-3903f9e21eda', 'Reply', NULL, '{"command_id":"502b75b6-53fe-80e3-8fe4-5b8291c99470","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","outcome":"done","body":"ok"}'),
	(1, '848', 71, '2027-01-02 18:18:51.479272+00', 2074320999, 209, 7, false, false, 'stock.commands', '56914a20-8dbb-4327-83a4-47079293a1bf', '7fcbb579-9df7-4017-88f4-18c633eb33e5', 'Reserve', NULL, '{"command_id":"7e9b08d9-06f7-8709-ab1a-ffde046aedc1","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.478229Z","body":""}'),
	(1, '843', 193, '2027-01-02 18:18:51.48337+00', 1697172072, 163, 8, false, false, 'saga.replies', '377abb0a-b21a-49de-8dcd-b4f98e8c1e5f/stock', '38b4cbd1-3ef1-4f31-9d2e-1885d57397f6', 'Reply', NULL, '{"command_id":"b7cabd6e-4192-8513-8d77-875360ba0e0f","saga_id":"refused","instance":"377abb0a-b21a-49de-8dcd-b4f98e8c1e5f","outcome":"refused","reason":"sold out"}'),
	(1, '850', 130, '2027-01-02 18:18:51.484319+00', 1801870890, 158, 10, false, false, 'saga.replies', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04/stock', 'e151d6a2-792a-4165-a99b-e35a75082ec7', 'Reply', NULL, '{"command_id":"6404b590-9af7-811d-b37f-b2208903bb50","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","outcome":"done","body":"ok"}'),
	(1, '859', 72, '2027-01-02 18:18:51.485993+00', 1259749947, 208, 27, false, false, 'stock.commands', '101fb887-4c16-44da-9794-3914b39d0cac', 'd1ee9633-9680-49da-b20e-1efe4670a178', 'Reserve', NULL, '{"command_id":"543f6bf6-62e9-8765-931f-2e77474aef70","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.485734Z","body":""}'),
	(1, '851', 257, '2027-01-02 18:18:51.487949+00', 550509189, 157, 5, false, false, 'saga.replies', 'e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2/stock', 'fb8cc905-0161-4619-b126-7b0cb35c7983', 'Reply', NULL, '{"command_id":"c2497595-53b6-8e38-aa64-de3ddd5292e5","saga_id":"call-failing","instance":"e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2","outcome":"done","body":"ok"}'),
	(1, '867', 73, '2027-01-02 18:18:51.490699+00', 483008074, 202, 10, false, false, 'stock.commands', '4268b480-7b94-43b8-b0c6-884c720e279e', '8b9a93c7-2d43-4b01-a901-bfc5e2561d8b', 'Reserve', NULL, '{"command_id":"16f7c87f-6d19-8872-94ba-d300c85555a8","saga_id":"waiting","instance":"4268b480-7b94-43b8-b0c6-884c720e279e","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.490273Z","body":""}'),
	(2, '1081', 20, '2027-01-02 18:18:52.694445+00', 597396432, 15, 16, false, false, 'order', 'shelved', '0f7963f8-57be-45da-9499-34dc42bdba66', 'Changed', '{"by": "shop"}', '2'),
	(1, '742', 5, '2027-01-02 18:18:51.297557+00', 998316386, 15, 2, false, true, 'order', 'skipped', '09932ca7-2029-4279-802b-ce99bf194926', 'Changed', '{"by": "shop"}', '1'),
	(1, '876', 74, '2027-01-02 18:18:51.495854+00', 297378681, 208, 25, false, false, 'stock.commands', '73a2817d-c58a-4638-a2ca-92bdbf885848', '30dad78a-5bc4-4936-a2f9-24fbf8d02201', 'Reserve', NULL, '{"command_id":"2fbf38d8-9bb4-8713-872e-edd992b621c8","saga_id":"signal-unseen","instance":"73a2817d-c58a-4638-a2ca-92bdbf885848","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.495313Z","body":""}'),
	(1, '863', 321, '2027-01-02 18:18:51.496395+00', 1037226185, 159, 9, false, false, 'saga.replies', '56914a20-8dbb-4327-83a4-47079293a1bf/stock', '9db68457-fdce-4b4f-ac6d-a138e1b0f780', 'Reply', NULL, '{"command_id":"7e9b08d9-06f7-8709-ab1a-ffde046aedc1","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","outcome":"done","body":"ok"}'),
	(1, '882', 75, '2027-01-02 18:18:51.497761+00', 1559043494, 208, 6, false, false, 'stock.commands', 'c50ac342-31fc-43a1-9fb0-9c73be8e1013', 'fe5ab0e0-b9b1-4a11-899a-9f4d86ec41cb', 'Reserve', NULL, '{"command_id":"63ab227a-c839-8aed-94c8-6c361679d69f","saga_id":"cancel-unseen","instance":"c50ac342-31fc-43a1-9fb0-9c73be8e1013","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.497519Z","body":""}'),
	(1, '888', 76, '2027-01-02 18:18:51.498947+00', 698544095, 206, 31, false, false, 'stock.commands', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab', 'b0465af1-91d9-4231-8960-d7129f48b00b', 'Reserve', NULL, '{"command_id":"8d37e3f8-8901-8311-8275-9afccd400921","saga_id":"compensated","instance":"9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.498724Z","body":""}'),
	(1, '895', 77, '2027-01-02 18:18:51.505408+00', 412282971, 208, 27, false, false, 'stock.commands', '358949e7-a3d5-4c12-8398-25af4a3b1fff', '2ee426cc-7e12-4f9f-8643-ddf9b7297fda', 'Reserve', NULL, '{"command_id":"162133d0-1609-89f4-86c0-8573c11e66e4","saga_id":"undo-deferred","instance":"358949e7-a3d5-4c12-8398-25af4a3b1fff","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.503974Z","body":""}'),
	(1, '905', 78, '2027-01-02 18:18:51.507723+00', 1997404462, 206, 14, false, false, 'stock.commands', 'fed8eb78-6971-4b09-832e-87fb55f95418', 'ef40ea25-b3e9-49f6-9456-1c2d1aa8c614', 'Reserve', NULL, '{"command_id":"f6aed37e-9ed7-8f94-abd1-7f36dae93258","saga_id":"undo-failing","instance":"fed8eb78-6971-4b09-832e-87fb55f95418","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.50737Z","body":""}'),
	(1, '902', 322, '2027-01-02 18:18:51.508129+00', 539193761, 156, 1, false, false, 'saga.replies', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab/stock', '5026c5f1-521d-48f7-afab-9fa3d4dfaa59', 'Reply', NULL, '{"command_id":"8d37e3f8-8901-8311-8275-9afccd400921","saga_id":"compensated","instance":"9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab","outcome":"done","body":"ok"}'),
	(1, '913', 79, '2027-01-02 18:18:51.509604+00', 1139240596, 205, 20, false, false, 'stock.commands', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f', 'cc90b415-6fe9-47ab-af3c-e3d1afc6c4b2', 'Reserve', NULL, '{"command_id":"111ec9c3-5e65-8444-b76d-2711e80090be","saga_id":"stuck-undo","instance":"9354b4f2-1528-4355-a2b5-b8e3dfa21d4f","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.509296Z","body":""}'),
	(1, '930', 80, '2027-01-02 18:18:51.516975+00', 1545431882, 203, 10, false, false, 'stock.commands', '4b591a4f-988b-4ed2-9795-852248be42d3', 'fcb985ac-7f0e-4855-90ed-a02415d75644', 'Reserve', NULL, '{"command_id":"43e07dd3-20fd-8ce0-bb39-59da42fb65f9","saga_id":"parallel","instance":"4b591a4f-988b-4ed2-9795-852248be42d3","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.516287Z","body":""}'),
	(1, '938', 81, '2027-01-02 18:18:51.522456+00', 1076339065, 203, 25, false, false, 'stock.commands', 'efe6918f-ccbe-4685-b77d-b765e2db6152', '0210ead4-bdd5-4ba9-aae5-28288b1096ab', 'Reserve', NULL, '{"command_id":"8cfcbea6-2721-8497-8a35-cb0de25f5067","saga_id":"sleeping","instance":"efe6918f-ccbe-4685-b77d-b765e2db6152","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.522088Z","body":""}'),
	(2, '979', 82, '2027-01-02 18:18:51.533526+00', 692994711, 206, 23, false, false, 'stock.commands', 'dfef317d-6d09-4760-9e5a-47a13654a70e', 'e4cae87e-3f1c-421a-8ef7-b7f3d439f5f9', 'Pick', NULL, '{"command_id":"627c9f74-c06f-8df2-9bab-0b9e5c876952","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.533035Z","body":" a"}'),
	(3, '979', 83, '2027-01-02 18:18:51.533617+00', 692994711, 206, 23, false, false, 'stock.commands', 'dfef317d-6d09-4760-9e5a-47a13654a70e', 'b61a5ba9-e3b9-431b-9cb3-0abea9004414', 'Pick', NULL, '{"command_id":"6e8ea8ec-45e0-8c24-aee0-e2262d71f09c","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.533035Z","body":" b"}'),
	(2, '986', 84, '2027-01-02 18:18:51.53617+00', 1541470133, 210, 21, false, false, 'stock.commands', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04', 'e8f5b034-45a0-4b33-a78f-46c08fa360db', 'Pick', NULL, '{"command_id":"847e7c05-1dc5-8fe1-a1f6-102816c63f0a","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.535814Z","body":" a"}'),
	(3, '986', 85, '2027-01-02 18:18:51.536252+00', 1541470133, 210, 21, false, false, 'stock.commands', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04', 'e4fcce0f-6512-4530-a81c-f990fb7b3d7e', 'Pick', NULL, '{"command_id":"91484667-c4a6-8f51-902c-08403bb2e6ef","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.535814Z","body":" b"}'),
	(2, '997', 86, '2027-01-02 18:18:51.539773+00', 1259749947, 210, 27, false, false, 'stock.commands', '101fb887-4c16-44da-9794-3914b39d0cac', '613ca6c5-1cc4-4e84-8be1-f2520d52ba22', 'Pick', NULL, '{"command_id":"027a4a7e-1fad-89f4-93b1-8b036dda6369","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.538979Z","body":" a"}'),
	(3, '997', 87, '2027-01-02 18:18:51.539858+00', 1259749947, 210, 27, false, false, 'stock.commands', '101fb887-4c16-44da-9794-3914b39d0cac', '72b5e1aa-f511-4e7f-b96a-4f87d83914ec', 'Pick', NULL, '{"command_id":"59bc5702-5305-8705-8b63-a89b5bd1b56c","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.538979Z","body":" b"}'),
	(2, '1002', 88, '2027-01-02 18:18:51.54064+00', 2074320999, 211, 7, false, false, 'stock.commands', '56914a20-8dbb-4327-83a4-47079293a1bf', 'ead79301-2978-4390-a035-bb04925090e8', 'Pick', NULL, '{"command_id":"f3757867-483b-809a-a683-c53c285fae35","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.540393Z","body":" a"}'),
	(3, '1002', 89, '2027-01-02 18:18:51.540711+00', 2074320999, 211, 7, false, false, 'stock.commands', '56914a20-8dbb-4327-83a4-47079293a1bf', 'c7b3f400-2297-45ed-959b-f79089fc2b48', 'Pick', NULL, '{"command_id":"234add3f-6567-8f3a-b8f7-960659624a7c","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:51.540393Z","body":" b"}'),
	(2, '1024', 90, '2027-01-02 18:18:51.545061+00', 698544095, 211, 31, false, false, 'stock.commands', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab', 'c1967b54-b0fe-42d2-9e20-6a6146f35123', 'Release', NULL, '{"command_id":"71269de0-0405-8188-90d0-df5b60e2a3a2","saga_id":"compensated","instance":"9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab","reply_to":"saga.replies","undoes":"8d37e3f8-8901-8311-8275-9afccd400921","body":""}'),
	(2, '1028', 91, '2027-01-02 18:18:51.54615+00', 1139240596, 210, 20, false, false, 'stock.commands', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f', '0cb85d73-a026-44a8-a48e-ada5389e90fd', 'Release', NULL, '{"command_id":"492f9619-8fea-8270-bfb0-c93a204d6f08","saga_id":"stuck-undo","instance":"9354b4f2-1528-4355-a2b5-b8e3dfa21d4f","reply_to":"saga.replies","undoes":"111ec9c3-5e65-8444-b76d-2711e80090be","body":""}'),
	(2, '1044', 323, '2027-01-02 18:18:51.55184+00', 509213322, 155, 10, false, false, 'saga.replies', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f/stock', '05487474-8c32-46fd-9d91-725cc459b8d8', 'Reply', NULL, '{"command_id":"492f9619-8fea-8270-bfb0-c93a204d6f08","saga_id":"stuck-undo","instance":"9354b4f2-1528-4355-a2b5-b8e3dfa21d4f","outcome":"done","body":"ok"}'),
	(1, '872', 258, '2027-01-02 18:18:51.4968+00', 1126464304, 158, 16, false, false, 'saga.replies', '101fb887-4c16-44da-9794-3914b39d0cac/stock', '3d5b3cdc-f7e4-44f6-8454-c09db2c030e5', 'Reply', NULL, '{"command_id":"543f6bf6-62e9-8765-931f-2e77474aef70","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","outcome":"done","body":"ok"}'),
	(1, '880', 385, '2027-01-02 18:18:51.503149+00', 550707286, 152, 22, false, false, 'saga.replies', '4268b480-7b94-43b8-b0c6-884c720e279e/stock', '893cc09a-d3e8-490d-a424-4af5b6324747', 'Reply', NULL, '{"command_id":"16f7c87f-6d19-8872-94ba-d300c85555a8","saga_id":"waiting","instance":"4268b480-7b94-43b8-b0c6-884c720e279e","outcome":"done","body":"ok"}'),
	(1, '903', 259, '2027-01-02 18:18:51.508188+00', 2063823550, 158, 30, false, false, 'saga.replies', 'c50ac342-31fc-43a1-9fb0-9c73be8e1013/stock', '6015d4a8-e0d9-4881-b1b3-8019026b44b6', 'Reply', NULL, '{"command_id":"63ab227a-c839-8aed-94c8-6c361679d69f","saga_id":"cancel-unseen","instance":"c50ac342-31fc-43a1-9fb0-9c73be8e1013","outcome":"done","body":"ok"}'),
	(1, '900', 386, '2027-01-02 18:18:51.508959+00', 622297989, 158, 5, false, false, 'saga.replies', '73a2817d-c58a-4638-a2ca-92bdbf885848/stock', 'b49661b7-fd48-41a2-829c-eecd4f311098', 'Reply', NULL, '{"command_id":"2fbf38d8-9bb4-8713-872e-edd992b621c8","saga_id":"signal-unseen","instance":"73a2817d-c58a-4638-a2ca-92bdbf885848","outcome":"done","body":"ok"}'),
	(1, '915', 387, '2027-01-02 18:18:51.513514+00', 1608144884, 158, 20, false, false, 'saga.replies', '358949e7-a3d5-4c12-8398-25af4a3b1fff/stock', '719a8a1d-17e0-46cb-9371-909f4fb55f76', 'Reply', NULL, '{"command_id":"162133d0-1609-89f4-86c0-8573c11e66e4","saga_id":"undo-deferred","instance":"358949e7-a3d5-4c12-8398-25af4a3b1fff","outcome":"done","body":"ok"}'),
	(1, '919', 260, '2027-01-02 18:18:51.513834+00', 1394336240, 157, 16, false, false, 'saga.replies', 'fed8eb78-6971-4b09-832e-87fb55f95418/stock', '3b742a4a-e580-4b39-9e20-445c8cd4ac17', 'Reply', NULL, '{"command_id":"f6aed37e-9ed7-8f94-abd1-7f36dae93258","saga_id":"undo-failing","instance":"fed8eb78-6971-4b09-832e-87fb55f95418","outcome":"done","body":"ok"}'),
	(1, '927', 261, '2027-01-02 18:18:51.518933+00', 509213322, 155, 10, false, false, 'saga.replies', '9354b4f2-1528-4355-a2b5-b8e3dfa21d4f/stock', 'b54eaafc-f4ca-4c51-804b-e495f417fef9', 'Reply', NULL, '{"command_id":"111ec9c3-5e65-8444-b76d-2711e80090be","saga_id":"stuck-undo","instance":"9354b4f2-1528-4355-a2b5-b8e3dfa21d4f","outcome":"done","body":"ok"}'),
	(1, '939', 388, '2027-01-02 18:18:51.523958+00', 2131981243, 153, 27, false, false, 'saga.replies', '4b591a4f-988b-4ed2-9795-852248be42d3/stock', '4b81e494-fd0d-4d95-af83-edbca547514f', 'Reply', NULL, '{"command_id":"43e07dd3-20fd-8ce0-bb39-59da42fb65f9","saga_id":"parallel","instance":"4b591a4f-988b-4ed2-9795-852248be42d3","outcome":"done","body":"ok"}'),
	(2, '996', 389, '2027-01-02 18:18:51.540117+00', 1461111765, 154, 21, false, false, 'saga.replies', 'dfef317d-6d09-4760-9e5a-47a13654a70e/stock', '8b06bbb3-5d42-4a13-996f-5140f57522c3', 'Reply', NULL, '{"command_id":"627c9f74-c06f-8df2-9bab-0b9e5c876952","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","outcome":"done","body":"ok"}'),
	(2, '999', 262, '2027-01-02 18:18:51.540942+00', 1801870890, 158, 10, false, false, 'saga.replies', 'a714b78a-9b3b-463f-bf7a-4bcee7d2cd04/stock', 'f147d5c7-f911-4ab4-b84f-9a3fb1f0b787', 'Reply', NULL, '{"command_id":"847e7c05-1dc5-8fe1-a1f6-102816c63f0a","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","outcome":"done","body":"ok"}'),
	(3, '1006', 390, '2027-01-02 18:18:51.542863+00', 1461111765, 154, 21, false, false, 'saga.replies', 'dfef317d-6d09-4760-9e5a-47a13654a70e/stock', '54e1b17c-f749-44cf-be9d-2518c8cb8261', 'Reply', NULL, '{"command_id":"6e8ea8ec-45e0-8c24-aee0-e2262d71f09c","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","outcome":"done","body":"ok"}'),
	(2, '1022', 391, '2027-01-02 18:18:51.545386+00', 1126464304, 158, 16, false, false, 'saga.replies', '101fb887-4c16-44da-9794-3914b39d0cac/stock', 'da246717-3251-427e-82e0-1bf4fcdb0c42', 'Reply', NULL, '{"command_id":"027a4a7e-1fad-89f4-93b1-8b036dda6369","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","outcome":"done","body":"ok"}'),
	(2, '1030', 263, '2027-01-02 18:18:51.546693+00', 1037226185, 159, 9, false, false, 'saga.replies', '56914a20-8dbb-4327-83a4-47079293a1bf/stock', 'ac07e75a-680a-4df5-873e-5371af3c6f2c', 'Reply', NULL, '{"command_id":"f3757867-483b-809a-a683-c53c285fae35","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","outcome":"done","body":"ok"}'),
	(3, '1032', 392, '2027-01-02 18:18:51.548152+00', 1126464304, 158, 16, false, false, 'saga.replies', '101fb887-4c16-44da-9794-3914b39d0cac/stock', '27d84ad9-6849-45ff-b574-652079599c55', 'Reply', NULL, '{"command_id":"59bc5702-5305-8705-8b63-a89b5bd1b56c","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","outcome":"done","body":"ok"}'),
	(2, '1043', 393, '2027-01-02 18:18:51.550589+00', 539193761, 156, 1, false, false, 'saga.replies', '9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab/stock', '5b1a8b19-1120-4c26-b06b-60fa11b93e18', 'Reply', NULL, '{"command_id":"71269de0-0405-8188-90d0-df5b60e2a3a2","saga_id":"compensated","instance":"9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab","outcome":"done","body":"ok"}'),
	(1, '1088', 394, '2027-01-02 18:18:52.985151+00', 1312374348, 153, 12, false, false, 'saga.replies', 'efe6918f-ccbe-4685-b77d-b765e2db6152/stock', 'a0677663-20cd-4191-aff4-72a2943df16e', 'Reply', NULL, '{"command_id":"8cfcbea6-2721-8497-8a35-cb0de25f5067","saga_id":"sleeping","instance":"efe6918f-ccbe-4685-b77d-b765e2db6152","outcome":"done","body":"ok"}'),
	(1, '1102', 395, '2027-01-02 18:18:53.02836+00', 1188355248, 157, 16, false, false, 'saga.replies', '3d3e4ef7-0762-44bf-bf3b-42a441e2b465/stock', '56a230b5-e87d-48ff-b479-61c5fc765d43', 'Reply', NULL, '{"command_id":"dae1fc25-2dc1-8ff3-a383-ec7fa077a51a","saga_id":"reply-unsent","instance":"3d3e4ef7-0762-44bf-bf3b-42a441e2b465","outcome":"done","body":"ok"}'),
	(2, '1036', 92, '2027-01-02 18:18:51.547974+00', 412282971, 213, 27, false, false, 'stock.commands', '358949e7-a3d5-4c12-8398-25af4a3b1fff', 'ad65098f-31af-4843-90e8-7b823eed0292', 'Release', NULL, '{"command_id":"a8bcf0bb-addc-8791-bb8c-004d4cb0c900","saga_id":"undo-deferred","instance":"358949e7-a3d5-4c12-8398-25af4a3b1fff","reply_to":"saga.replies","undoes":"162133d0-1609-89f4-86c0-8573c11e66e4","body":""}'),
	(1, '1051', 93, '2027-01-02 18:18:51.553022+00', 1865084111, 23, 15, false, false, 'order', 'completed', '7f1a5204-b545-43ff-8fa0-8e4f2b5567cd', 'Changed', '{"by": "shop"}', 'confirmed'),
	(1, '1101', 94, '2027-01-02 18:18:53.008186+00', 1282032637, 206, 29, false, false, 'stock.commands', 'e9b6a642-69b6-4d96-9aa2-69eb8a2e6cc5', '01c3b6fd-faa8-4316-85bd-194527fafa78', 'Reserve', NULL, '{"command_id":"0b614978-87e4-86d8-8a2c-1c0cf03073ac","saga_id":"command-unsent","instance":"e9b6a642-69b6-4d96-9aa2-69eb8a2e6cc5","reply_to":"saga.replies","expires_at":"2027-01-02T19:18:53.008Z","body":""}'),
	(3, '1105', 21, '2027-01-02 18:18:53.031432+00', 663418506, 15, 10, false, false, 'order', 'published', '6df44247-4141-437a-961c-50a1cfec9fd5', 'Changed', '{"by": "shop"}', '3'),
	(1, '1106', 22, '2027-01-02 18:18:53.031756+00', 2096891015, 15, 7, false, false, 'order', 'backlog', '505e1351-acb1-4a90-a646-9276bb5d3290', 'Changed', '{"by": "shop"}', '1'),
	(2, '1107', 23, '2027-01-02 18:18:53.03201+00', 2096891015, 15, 7, false, false, 'order', 'backlog', '30a69960-23ed-42f8-812e-0b37bb42989e', 'Changed', '{"by": "shop"}', '2'),
	(3, '1108', 24, '2027-01-02 18:18:53.032263+00', 2096891015, 15, 7, false, false, 'order', 'backlog', 'a44d75d5-42c6-40e8-872b-3076b086b23f', 'Changed', '{"by": "shop"}', '3'),
	(2, '1109', 25, '2027-01-02 18:18:53.032529+00', 1383973362, 15, 18, true, false, 'order', 'given-id', 'waiting', 'Changed', '{"by": "shop"}', '2');
INSERT INTO inorder.holds (shard, aggregate_type, aggregate_id, through, version, reason, attempts, outages, last_error, since, next_try) VALUES
	(11, 'order', 'dead-letter', 2, 1, 'dead_letter', 1, 0, 'refused by the broker', '2027-01-02 18:18:51.400875+00', NULL),
	(25, 'order', 'gap', 2, 1, 'gap', 0, 0, '', '2027-01-02 18:18:51.519448+00', '2027-01-02 18:18:52.519448+00'),
	(0, 'order', 'refused', 2, 1, 'refused', 2, 0, 'refused by the broker', '2027-01-02 18:18:51.519448+00', '2027-01-02 18:18:52.071938+00'),
	(29, 'order', 'unavailable', 2, 1, 'unavailable', 0, 2, 'no leader', '2027-01-02 18:18:51.519448+00', '2027-01-02 18:18:52.046938+00'),
	(19, 'order', 'retried', 2, 1, 'behind', 0, 0, 'refused by the broker', '2027-01-02 18:18:51.400875+00', '2027-01-02 18:18:53.029568+00'),
	(2, 'order', 'skipped', 2, 1, 'behind', 0, 0, 'refused by the broker', '2027-01-02 18:18:51.400875+00', '2027-01-02 18:18:53.030669+00');
INSERT INTO inorder.inorder_migrations (version, applied_at) VALUES
	(1, '2027-01-02 18:18:47.261923+00'),
	(2, '2027-01-02 18:18:47.261923+00'),
	(3, '2027-01-02 18:18:47.261923+00'),
	(4, '2027-01-02 18:18:47.261923+00');
INSERT INTO inorder.last_seed (single, at) VALUES
	(true, '2027-01-02 18:18:51.417237+00');
INSERT INTO inorder.parked (version, created_at, since, next_try, attempts, adopted, shelved, consumer, aggregate_type, aggregate_id, id, topic, cause, last_error, event_type, previous_id, headers, payload) VALUES
	(2, '2027-01-02 18:18:51.420949+00', '2027-01-02 18:18:51.431591+00', NULL, 0, false, false, 'billing', 'order', 'lost', '3ad09481-bb51-42dc-9f8a-6d828ade7de7', 'order', 'gap', '', 'Changed', '6eddf797-b333-41b9-9a11-db0d5ec81e8f', '{by,shop}', '2'),
	(2, '2027-01-02 18:18:51.427629+00', '2027-01-02 18:18:51.446803+00', NULL, 0, false, false, 'billing', 'order', 'forked', 'forked2''', 'order', 'fork', '', 'Changed', 'forked1', '{by,shop}', '2'''),
	(2, '2027-01-02 18:18:51.421448+00', '2027-01-02 18:18:51.448979+00', NULL, 0, false, false, 'billing', 'order', 'failed', '38154bf7-42d1-4d85-9904-7a8e7ad41fd5', 'order', 'gap', '', 'Changed', '7fccbaa5-899b-4b0c-80a1-d3a7004c1604', '{by,shop}', '2'),
	(3, '2027-01-02 18:18:51.429478+00', '2027-01-02 18:18:51.451456+00', NULL, 0, false, false, 'billing', 'order', 'forked', 'forked3''', 'order', 'fork', '', 'Changed', 'forked2''', '{by,shop}', '3'''),
	(3, '2027-01-02 18:18:51.433413+00', '2027-01-02 18:18:51.44823+00', NULL, 0, true, false, 'billing', 'order', 'adopted', 'adopted3''', 'order', 'gap', '', 'Changed', 'adopted2''', '{by,shop}', '3'''),
	(1, '2027-01-02 18:18:51.423591+00', '2027-01-02 18:18:51.44179+00', '2027-01-02 18:18:57.678959+00', 1, false, false, 'billing', 'order', 'shelved', '49302ce2-d357-4f44-96e3-1fc465639279', 'order', 'failed', 'out of order', 'Changed', '', '{by,shop}', '1'),
	(2, '2027-01-02 18:18:52.694445+00', '2027-01-02 18:18:52.96727+00', '2027-01-02 18:18:59.171805+00', 0, false, true, 'billing', 'order', 'shelved', '0f7963f8-57be-45da-9499-34dc42bdba66', 'order', 'gap', '', 'Changed', '49302ce2-d357-4f44-96e3-1fc465639279', '{by,shop}', '2'),
	(2, '2027-01-02 18:18:51.433264+00', '2027-01-02 18:18:51.441948+00', '2027-01-02 18:18:55.046248+00', 3, true, false, 'billing', 'order', 'adopted', 'adopted2''', 'order', 'failed', 'out of order', 'Changed', 'adopted1', '{by,shop}', '2'''),
	(1, '2027-01-02 18:18:51.421188+00', '2027-01-02 18:18:51.439829+00', '2027-01-02 18:18:55.141783+00', 4, false, false, 'billing', 'order', 'failed', '7fccbaa5-899b-4b0c-80a1-d3a7004c1604', 'order', 'failed', 'out of order', 'Changed', '', '{by,shop}', '1');
INSERT INTO inorder.positions (shard, snapshot, writer) VALUES
	(3, '1:1:', '725'),
	(13, '1:1:', '725'),
	(17, '1:1:', '725'),
	(24, '1:1:', '725'),
	(28, '1:1:', '725'),
	(2, '744:744:', '745'),
	(11, '744:744:', '745'),
	(12, '1080:1089:1080', '1094'),
	(0, '762:762:', '1064'),
	(1, '1044:1049:1044', '1064'),
	(4, '826:826:', '1064'),
	(5, '913:913:', '1064'),
	(6, '880:889:880', '1064'),
	(7, '1006:1010:1006,1007,1008', '1064'),
	(8, '851:860:851,854', '1064'),
	(9, '1038:1042:1038', '1064'),
	(10, '1054:1054:', '1064'),
	(14, '900:909:900,903', '1064'),
	(15, '1054:1054:', '1064'),
	(18, '835:838:835', '1064'),
	(19, '820:820:', '1064'),
	(20, '1029:1032:1029,1030', '1064'),
	(21, '1029:1032:1029,1030', '1064'),
	(22, '900:909:900,903', '1064'),
	(23, '986:986:', '1064'),
	(25, '937:941:937,939', '1064'),
	(26, '832:832:', '1064'),
	(27, '1038:1042:1038', '1064'),
	(29, '762:762:', '1064'),
	(30, '913:913:', '1064'),
	(31, '1029:1032:1029,1030', '1064'),
	(16, '1080:1082:1080', '1094');
INSERT INTO inorder.saga_commands (received_at, id, status, participant, name, reply_to, reply) VALUES
	('2027-01-02 18:18:51.465859+00', '502b75b6-53fe-80e3-8fe4-5b8291c99470', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"502b75b6-53fe-80e3-8fe4-5b8291c99470","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.470091+00', 'b7cabd6e-4192-8513-8d77-875360ba0e0f', 'refused', 'stock', 'Reserve', 'saga.replies', '{"command_id":"b7cabd6e-4192-8513-8d77-875360ba0e0f","saga_id":"refused","instance":"377abb0a-b21a-49de-8dcd-b4f98e8c1e5f","outcome":"refused","reason":"sold out"}'),
	('2027-01-02 18:18:51.479503+00', '6404b590-9af7-811d-b37f-b2208903bb50', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"6404b590-9af7-811d-b37f-b2208903bb50","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.4796+00', 'c2497595-53b6-8e38-aa64-de3ddd5292e5', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"c2497595-53b6-8e38-aa64-de3ddd5292e5","saga_id":"call-failing","instance":"e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.481188+00', 'b0125aee-6901-8bb7-81cc-1e2ebf02f142', 'deferred', 'stock', 'Reserve', 'saga.replies', '{"command_id":"b0125aee-6901-8bb7-81cc-1e2ebf02f142","saga_id":"reply-deferred","instance":"53419484-3dea-4473-9ad1-300f1fe988ac","outcome":""}'),
	('2027-01-02 18:18:51.488399+00', '7e9b08d9-06f7-8709-ab1a-ffde046aedc1', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"7e9b08d9-06f7-8709-ab1a-ffde046aedc1","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.491763+00', '543f6bf6-62e9-8765-931f-2e77474aef70', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"543f6bf6-62e9-8765-931f-2e77474aef70","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.496933+00', '16f7c87f-6d19-8872-94ba-d300c85555a8', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"16f7c87f-6d19-8872-94ba-d300c85555a8","saga_id":"waiting","instance":"4268b480-7b94-43b8-b0c6-884c720e279e","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.506519+00', '63ab227a-c839-8aed-94c8-6c361679d69f', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"63ab227a-c839-8aed-94c8-6c361679d69f","saga_id":"cancel-unseen","instance":"c50ac342-31fc-43a1-9fb0-9c73be8e1013","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.506067+00', '2fbf38d8-9bb4-8713-872e-edd992b621c8', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"2fbf38d8-9bb4-8713-872e-edd992b621c8","saga_id":"signal-unseen","instance":"73a2817d-c58a-4638-a2ca-92bdbf885848","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.511534+00', 'f6aed37e-9ed7-8f94-abd1-7f36dae93258', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"f6aed37e-9ed7-8f94-abd1-7f36dae93258","saga_id":"undo-failing","instance":"fed8eb78-6971-4b09-832e-87fb55f95418","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.522178+00', '43e07dd3-20fd-8ce0-bb39-59da42fb65f9', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"43e07dd3-20fd-8ce0-bb39-59da42fb65f9","saga_id":"parallel","instance":"4b591a4f-988b-4ed2-9795-852248be42d3","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.538374+00', '627c9f74-c06f-8df2-9bab-0b9e5c876952', 'done', 'stock', 'Pick', 'saga.replies', '{"command_id":"627c9f74-c06f-8df2-9bab-0b9e5c876952","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.539643+00', '847e7c05-1dc5-8fe1-a1f6-102816c63f0a', 'done', 'stock', 'Pick', 'saga.replies', '{"command_id":"847e7c05-1dc5-8fe1-a1f6-102816c63f0a","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.541141+00', '6e8ea8ec-45e0-8c24-aee0-e2262d71f09c', 'done', 'stock', 'Pick', 'saga.replies', '{"command_id":"6e8ea8ec-45e0-8c24-aee0-e2262d71f09c","saga_id":"completed","instance":"dfef317d-6d09-4760-9e5a-47a13654a70e","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.541419+00', '91484667-c4a6-8f51-902c-08403bb2e6ef', 'deferred', 'stock', 'Pick', 'saga.replies', '{"command_id":"91484667-c4a6-8f51-902c-08403bb2e6ef","saga_id":"each-deferred","instance":"a714b78a-9b3b-463f-bf7a-4bcee7d2cd04","outcome":""}'),
	('2027-01-02 18:18:51.544291+00', '027a4a7e-1fad-89f4-93b1-8b036dda6369', 'done', 'stock', 'Pick', 'saga.replies', '{"command_id":"027a4a7e-1fad-89f4-93b1-8b036dda6369","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.545916+00', 'f3757867-483b-809a-a683-c53c285fae35', 'done', 'stock', 'Pick', 'saga.replies', '{"command_id":"f3757867-483b-809a-a683-c53c285fae35","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.546215+00', '59bc5702-5305-8705-8b63-a89b5bd1b56c', 'done', 'stock', 'Pick', 'saga.replies', '{"command_id":"59bc5702-5305-8705-8b63-a89b5bd1b56c","saga_id":"stuck-forward","instance":"101fb887-4c16-44da-9794-3914b39d0cac","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.547705+00', '234add3f-6567-8f3a-b8f7-960659624a7c', 'deferred', 'stock', 'Pick', 'saga.replies', '{"command_id":"234add3f-6567-8f3a-b8f7-960659624a7c","saga_id":"each-cancelled","instance":"56914a20-8dbb-4327-83a4-47079293a1bf","outcome":""}'),
	('2027-01-02 18:18:51.549515+00', '71269de0-0405-8188-90d0-df5b60e2a3a2', 'done', 'stock', 'Release', 'saga.replies', '{"command_id":"71269de0-0405-8188-90d0-df5b60e2a3a2","saga_id":"compensated","instance":"9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.506728+00', '8d37e3f8-8901-8311-8275-9afccd400921', 'undone', 'stock', 'Reserve', 'saga.replies', '{"command_id":"8d37e3f8-8901-8311-8275-9afccd400921","saga_id":"compensated","instance":"9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.54927+00', '492f9619-8fea-8270-bfb0-c93a204d6f08', 'done', 'stock', 'Release', 'saga.replies', '{"command_id":"492f9619-8fea-8270-bfb0-c93a204d6f08","saga_id":"stuck-undo","instance":"9354b4f2-1528-4355-a2b5-b8e3dfa21d4f","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.51517+00', '111ec9c3-5e65-8444-b76d-2711e80090be', 'undone', 'stock', 'Reserve', 'saga.replies', '{"command_id":"111ec9c3-5e65-8444-b76d-2711e80090be","saga_id":"stuck-undo","instance":"9354b4f2-1528-4355-a2b5-b8e3dfa21d4f","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.554018+00', 'a8bcf0bb-addc-8791-bb8c-004d4cb0c900', 'deferred', 'stock', 'Release', 'saga.replies', '{"command_id":"a8bcf0bb-addc-8791-bb8c-004d4cb0c900","saga_id":"undo-deferred","instance":"358949e7-a3d5-4c12-8398-25af4a3b1fff","outcome":""}'),
	('2027-01-02 18:18:51.510011+00', '162133d0-1609-89f4-86c0-8573c11e66e4', 'undone', 'stock', 'Reserve', 'saga.replies', '{"command_id":"162133d0-1609-89f4-86c0-8573c11e66e4","saga_id":"undo-deferred","instance":"358949e7-a3d5-4c12-8398-25af4a3b1fff","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.526255+00', '8cfcbea6-2721-8497-8a35-cb0de25f5067', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"8cfcbea6-2721-8497-8a35-cb0de25f5067","saga_id":"sleeping","instance":"efe6918f-ccbe-4685-b77d-b765e2db6152","outcome":"done","body":"ok"}'),
	('2027-01-02 18:18:51.473761+00', 'dae1fc25-2dc1-8ff3-a383-ec7fa077a51a', 'done', 'stock', 'Reserve', 'saga.replies', '{"command_id":"dae1fc25-2dc1-8ff3-a383-ec7fa077a51a","saga_id":"reply-unsent","instance":"3d3e4ef7-0762-44bf-bf3b-42a441e2b465","outcome":"done","body":"ok"}');
INSERT INTO inorder.saga_history (at, revision, saga_id, entries) VALUES
	('2027-01-02 18:18:51.451961+00', 1, 'completed', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.452947+00', 2, 'completed', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.456105+00', 3, 'completed', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.456678+00', 1, 'refused', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.457125+00', 2, 'refused', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.457724+00', 3, 'refused', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.458135+00', 1, 'local-failing', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.459309+00', 2, 'local-failing', '[{"step":"price","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:51.45982+00', 1, 'reply-deferred', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.460476+00', 2, 'reply-deferred', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.461074+00', 3, 'reply-deferred', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.461661+00', 1, 'reply-unsent', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.462623+00', 2, 'reply-unsent', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.463405+00', 3, 'reply-unsent', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.46471+00', 1, 'call-failing', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.466041+00', 2, 'call-failing', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.467469+00', 3, 'call-failing', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.468919+00', 1, 'each-deferred', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.470442+00', 2, 'each-deferred', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.471015+00', 3, 'each-deferred', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.472701+00', 1, 'each-cancelled', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.478105+00', 2, 'each-cancelled', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.47933+00', 3, 'each-cancelled', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.483743+00', 1, 'stuck-forward', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.485643+00', 2, 'stuck-forward', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.486041+00', 3, 'stuck-forward', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.489223+00', 1, 'waiting', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.49014+00', 2, 'waiting', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.490745+00', 3, 'waiting', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.492132+00', 1, 'signal-unseen', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.495217+00', 2, 'signal-unseen', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.496005+00', 3, 'signal-unseen', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.496873+00', 1, 'cancel-unseen', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.497388+00', 2, 'cancel-unseen', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.497829+00', 3, 'cancel-unseen', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.498252+00', 1, 'compensated', '[{"event":"signalled","detail":"approved"},{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.498597+00', 2, 'compensated', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.498994+00', 3, 'compensated', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.502341+00', 1, 'undo-deferred', '[{"event":"signalled","detail":"approved"},{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.503796+00', 2, 'undo-deferred', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.505491+00', 3, 'undo-deferred', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.506294+00', 1, 'undo-failing', '[{"event":"signalled","detail":"approved"},{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.507261+00', 2, 'undo-failing', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.507773+00', 3, 'undo-failing', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.508721+00', 1, 'stuck-undo', '[{"event":"signalled","detail":"approved"},{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.509204+00', 2, 'stuck-undo', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.509772+00', 3, 'stuck-undo', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.511712+00', 1, 'signal-early', '[{"event":"signalled","detail":"approved"},{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.512446+00', 2, 'signal-early', '[{"step":"price","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:51.515523+00', 1, 'parallel', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.516203+00', 2, 'parallel', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.517115+00', 3, 'parallel', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.521181+00', 1, 'sleeping', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:51.521995+00', 2, 'sleeping', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:51.522503+00', 3, 'sleeping', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:51.523393+00', 4, 'completed', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.524788+00', 4, 'refused', '[{"step":"reserve","event":"refused","detail":"sold out"},{"step":"open","undo":true,"event":"done"}]'),
	('2027-01-02 18:18:51.526217+00', 4, 'each-deferred', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.52811+00', 4, 'call-failing', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.528895+00', 4, 'stuck-forward', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.529265+00', 4, 'each-cancelled', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.529647+00', 4, 'compensated', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.530037+00', 4, 'waiting', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.530362+00', 4, 'cancel-unseen', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.531196+00', 4, 'signal-unseen', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.53192+00', 4, 'undo-failing', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.532206+00', 4, 'undo-deferred', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.532579+00', 4, 'stuck-undo', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.532946+00', 5, 'completed', '[{"step":"charge","event":"done"},{"step":"approve","event":"skipped"},{"step":"sleep","event":"skipped"},{"step":"prepare","event":"started"},{"step":"label","event":"done"}]'),
	('2027-01-02 18:18:51.533651+00', 6, 'completed', '[{"step":"pack","event":"skipped"},{"step":"prepare","event":"done"},{"step":"lines","event":"started"},{"step":"pick[0]","event":"started"},{"step":"pick[1]","event":"started"}]'),
	('2027-01-02 18:18:51.535358+00', 5, 'each-deferred', '[{"step":"charge","event":"done"},{"step":"approve","event":"skipped"},{"step":"sleep","event":"skipped"},{"step":"prepare","event":"started"},{"step":"label","event":"done"}]'),
	('2027-01-02 18:18:51.536286+00', 6, 'each-deferred', '[{"step":"pack","event":"skipped"},{"step":"prepare","event":"done"},{"step":"lines","event":"started"},{"step":"pick[0]","event":"started"},{"step":"pick[1]","event":"started"}]'),
	('2027-01-02 18:18:51.536995+00', 4, 'parallel', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:51.537592+00', 5, 'call-failing', '[{"step":"charge","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:51.538885+00', 5, 'stuck-forward', '[{"step":"charge","event":"done"},{"step":"approve","event":"skipped"},{"step":"sleep","event":"skipped"},{"step":"prepare","event":"started"},{"step":"label","event":"done"}]'),
	('2027-01-02 18:18:51.539895+00', 6, 'stuck-forward', '[{"step":"pack","event":"skipped"},{"step":"prepare","event":"done"},{"step":"lines","event":"started"},{"step":"pick[0]","event":"started"},{"step":"pick[1]","event":"started"}]'),
	('2027-01-02 18:18:51.540297+00', 5, 'each-cancelled', '[{"step":"charge","event":"done"},{"step":"approve","event":"skipped"},{"step":"sleep","event":"skipped"},{"step":"prepare","event":"started"},{"step":"label","event":"done"}]'),
	('2027-01-02 18:18:51.540744+00', 6, 'each-cancelled', '[{"step":"pack","event":"skipped"},{"step":"prepare","event":"done"},{"step":"lines","event":"started"},{"step":"pick[0]","event":"started"},{"step":"pick[1]","event":"started"}]'),
	('2027-01-02 18:18:51.541026+00', 5, 'compensated', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"},{"step":"approve","event":"refused","detail":"not approved"},{"step":"charge","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.541531+00', 5, 'waiting', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"}]'),
	('2027-01-02 18:18:51.541887+00', 5, 'signal-unseen', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"}]'),
	('2027-01-02 18:18:51.54219+00', 5, 'undo-failing', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"},{"step":"approve","event":"refused","detail":"not approved"},{"step":"charge","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.542498+00', 5, 'undo-deferred', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"},{"step":"approve","event":"refused","detail":"not approved"},{"step":"charge","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.542754+00', 5, 'cancel-unseen', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"}]'),
	('2027-01-02 18:18:51.543076+00', 5, 'stuck-undo', '[{"step":"charge","event":"done"},{"step":"approve","event":"started"},{"step":"approve","event":"refused","detail":"not approved"},{"step":"charge","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.543588+00', 5, 'parallel', '[{"step":"charge","event":"done"},{"step":"approve","event":"skipped"},{"step":"sleep","event":"skipped"},{"step":"prepare","event":"started"},{"step":"label","event":"done"}]'),
	('2027-01-02 18:18:51.543788+00', 6, 'parallel', '[{"step":"pack","event":"started"}]'),
	('2027-01-02 18:18:51.545113+00', 6, 'compensated', '[{"step":"charge","undo":true,"event":"done"},{"step":"reserve","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.546673+00', 6, 'stuck-undo', '[{"step":"charge","undo":true,"event":"done"},{"step":"reserve","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.547317+00', 6, 'undo-failing', '[{"step":"charge","undo":true,"event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:51.548053+00', 6, 'undo-deferred', '[{"step":"charge","undo":true,"event":"done"},{"step":"reserve","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:51.548351+00', 7, 'completed', '[{"step":"pick[0]","event":"done"}]'),
	('2027-01-02 18:18:51.548644+00', 7, 'each-deferred', '[{"step":"pick[0]","event":"done"}]'),
	('2027-01-02 18:18:51.550323+00', 7, 'each-cancelled', '[{"step":"pick[0]","event":"done"}]'),
	('2027-01-02 18:18:51.551946+00', 7, 'stuck-forward', '[{"step":"pick[0]","event":"done"}]'),
	('2027-01-02 18:18:51.553075+00', 8, 'completed', '[{"step":"pick[1]","event":"done"},{"step":"lines","event":"done"},{"step":"point of no return","event":"done"},{"step":"confirm","event":"done"}]'),
	('2027-01-02 18:18:51.554895+00', 8, 'stuck-forward', '[{"step":"pick[1]","event":"done"},{"step":"lines","event":"done"},{"step":"point of no return","event":"done"},{"step":"confirm","event":"failed","detail":"out of order"},{"step":"confirm","event":"stuck","detail":"out of order"}]'),
	('2027-01-02 18:18:51.558682+00', 7, 'compensated', '[{"step":"reserve","undo":true,"event":"done"},{"step":"open","undo":true,"event":"done"}]'),
	('2027-01-02 18:18:51.559133+00', 7, 'stuck-undo', '[{"step":"reserve","undo":true,"event":"done"},{"step":"open","undo":true,"event":"failed","detail":"out of order"},{"step":"open","undo":true,"event":"stuck","detail":"out of order"}]'),
	('2027-01-02 18:18:52.524871+00', 3, 'local-failing', '[{"step":"price","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:52.525205+00', 7, 'undo-failing', '[{"step":"charge","undo":true,"event":"started"}]'),
	('2027-01-02 18:18:52.526135+00', 3, 'signal-early', '[{"step":"price","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:52.526502+00', 8, 'undo-failing', '[{"step":"charge","undo":true,"event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:52.784533+00', 6, 'call-failing', '[{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:52.785906+00', 7, 'call-failing', '[{"step":"charge","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:52.999657+00', 4, 'sleeping', '[{"step":"reserve","event":"done"},{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:53.000605+00', 5, 'sleeping', '[{"step":"charge","event":"done"},{"step":"approve","event":"skipped"},{"step":"sleep","event":"started"}]'),
	('2027-01-02 18:18:53.007646+00', 1, 'command-unsent', '[{"step":"open","event":"done"}]'),
	('2027-01-02 18:18:53.007911+00', 2, 'command-unsent', '[{"step":"price","event":"done"}]'),
	('2027-01-02 18:18:53.008239+00', 3, 'command-unsent', '[{"step":"reserve","event":"started"}]'),
	('2027-01-02 18:18:53.677455+00', 4, 'signal-early', '[{"step":"price","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:53.927595+00', 4, 'local-failing', '[{"step":"price","event":"failed","detail":"out of order"}]'),
	('2027-01-02 18:18:54.128917+00', 8, 'call-failing', '[{"step":"charge","event":"started"}]'),
	('2027-01-02 18:18:54.138115+00', 1, 'local-running', '[{"step":"open","event":"done"}]');
INSERT INTO inorder.sagas (instance, started_at, due_at, stalled_at, finished_at, shape, revision, signal_kib, committed, id, definition, outline, status, state, progress, trace, inbox) VALUES
	('53419484-3dea-4473-9ad1-300f1fe988ac', '2027-01-02 18:18:51.450045+00', '2027-01-02 19:18:51.460571+00', NULL, NULL, 5623908989558013046, 3, 0, false, 'reply-deferred', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","phase":"waiting","effect":"maybe","due":"2027-01-02T19:18:51.460571Z","begun":true,"command":"b0125aee-6901-8bb7-81cc-1e2ebf02f142"}]}', NULL, '{}'),
	('3d3e4ef7-0762-44bf-bf3b-42a441e2b465', '2027-01-02 18:18:51.450414+00', '2027-01-02 19:18:51.462731+00', NULL, NULL, 5623908989558013046, 3, 0, false, 'reply-unsent', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","phase":"waiting","effect":"maybe","due":"2027-01-02T19:18:51.462731Z","begun":true,"command":"dae1fc25-2dc1-8ff3-a383-ec7fa077a51a"}]}', NULL, '{}'),
	('377abb0a-b21a-49de-8dcd-b4f98e8c1e5f', '2027-01-02 18:18:51.448216+00', NULL, NULL, '2027-01-02 18:18:51.524788+00', 5623908989558013046, 4, 0, false, 'refused', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'compensated', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","undoing":true,"effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve"}],"cause":{"step":"reserve","event":"refused","detail":"sold out"}}', NULL, '{}'),
	('a714b78a-9b3b-463f-bf7a-4bcee7d2cd04', '2027-01-02 18:18:51.452901+00', '2027-01-02 19:18:51.535814+00', NULL, NULL, 5623908989558013046, 7, 0, false, 'each-deferred', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve"},{"step":"sleep"},{"step":"prepare","effect":"yes","branches":[{"steps":[{"step":"label","effect":"yes"}]},{"steps":[{"step":"pack"}]}]},{"step":"lines","phase":"open","branches":[{"item":{"SKU":"a","Picked":"ok"},"steps":[{"step":"pick[0]","effect":"yes"}]},{"item":{"SKU":"b","Picked":""},"steps":[{"step":"pick[1]","phase":"waiting","effect":"maybe","due":"2027-01-02T19:18:51.535814Z","begun":true,"command":"91484667-c4a6-8f51-902c-08403bb2e6ef"}]}]}]}', NULL, '{}'),
	('4268b480-7b94-43b8-b0c6-884c720e279e', '2027-01-02 18:18:51.453897+00', '2027-01-09 18:18:51.541205+00', NULL, NULL, 5623908989558013046, 5, 0, false, 'waiting', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve","phase":"waiting","due":"2027-01-09T18:18:51.541205Z","begun":true}]}', NULL, '{}'),
	('9354b4f2-1528-4355-a2b5-b8e3dfa21d4f', '2027-01-02 18:18:51.456558+00', NULL, NULL, NULL, 5623908989558013046, 7, 1, false, 'stuck-undo', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'stuck', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","phase":"ready","undoing":true,"effect":"yes","due":"2027-01-02T18:18:52.760081598Z","stuck":true,"failures":1,"failure":{"step":"open","undo":true,"event":"failed","detail":"out of order"}},{"step":"price","effect":"yes"},{"step":"reserve","undoing":true,"effect":"yes","begun":true},{"step":"charge","undoing":true,"effect":"yes","begun":true,"calls":2},{"step":"approve"}],"cause":{"step":"approve","event":"refused","detail":"not approved"}}', NULL, '{}'),
	('c4731efd-d3e1-4604-a8af-f5d6c356a1c3', '2027-01-02 18:18:51.457126+00', '2027-01-02 18:18:54.636908+00', NULL, NULL, 5623908989558013046, 4, 1, false, 'signal-early', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"approve","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","phase":"ready","due":"2027-01-02T18:18:54.636907047Z","failures":3,"failure":{"step":"price","event":"failed","detail":"out of order"}}],"signals":[{"subject":"signal","name":"approved","body":true,"at":"2027-01-02T18:18:51.459994Z"}]}', NULL, '{}'),
	('c50ac342-31fc-43a1-9fb0-9c73be8e1013', '2027-01-02 18:18:51.454425+00', '2027-01-02 18:18:54.159151+00', NULL, NULL, 5623908989558013046, 5, 0, false, 'cancel-unseen', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'compensating', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve","phase":"waiting","due":"2027-01-09T18:18:51.542613Z","begun":true}]}', NULL, '{"{\"at\":\"2027-01-02T18:18:54.159151+00:00\",\"subject\":\"cancel\",\"detail\":\"changed my mind\"}"}'),
	('4b591a4f-988b-4ed2-9795-852248be42d3', '2027-01-02 18:18:51.457379+00', '2027-01-09 18:18:51.543673+00', NULL, NULL, 5623908989558013046, 6, 0, false, 'parallel', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"pack","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve"},{"step":"sleep"},{"step":"prepare","phase":"open","branches":[{"steps":[{"step":"label","effect":"yes"}]},{"steps":[{"step":"pack","phase":"waiting","due":"2027-01-09T18:18:51.543673Z","begun":true}]}]}]}', NULL, '{}'),
	('101fb887-4c16-44da-9794-3914b39d0cac', '2027-01-02 18:18:51.453614+00', NULL, NULL, NULL, 5623908989558013046, 8, 0, true, 'stuck-forward', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'stuck', '{"Waits":"","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":"ok"},{"SKU":"b","Picked":"ok"}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve"},{"step":"sleep"},{"step":"prepare","effect":"yes","branches":[{"steps":[{"step":"label","effect":"yes"}]},{"steps":[{"step":"pack"}]}]},{"step":"lines","effect":"yes","branches":[{"item":{"SKU":"a","Picked":"ok"},"steps":[{"step":"pick[0]","effect":"yes"}]},{"item":{"SKU":"b","Picked":"ok"},"steps":[{"step":"pick[1]","effect":"yes"}]}]},{"step":"point of no return","effect":"yes"},{"step":"confirm","phase":"ready","due":"2027-01-02T18:18:52.584375702Z","stuck":true,"failures":1,"failure":{"step":"confirm","event":"failed","detail":"out of order"}}],"committed":true}', NULL, '{}'),
	('efe6918f-ccbe-4685-b77d-b765e2db6152', '2027-01-02 18:18:51.460296+00', '2027-01-02 18:18:56.000427+00', NULL, NULL, 5623908989558013046, 5, 0, false, 'sleeping', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"sleep","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve"},{"step":"sleep","phase":"waiting","due":"2027-01-02T18:18:56.000427Z","begun":true}]}', NULL, '{}'),
	('358949e7-a3d5-4c12-8398-25af4a3b1fff', '2027-01-02 18:18:51.455245+00', '2027-01-02 19:18:51.547595+00', NULL, NULL, 5623908989558013046, 6, 1, false, 'undo-deferred', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'compensating', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","phase":"waiting","undoing":true,"effect":"yes","due":"2027-01-02T19:18:51.547595Z","begun":true,"command":"a8bcf0bb-addc-8791-bb8c-004d4cb0c900"},{"step":"charge","undoing":true,"effect":"yes","begun":true,"calls":2},{"step":"approve"}],"cause":{"step":"approve","event":"refused","detail":"not approved"}}', NULL, '{}'),
	('56914a20-8dbb-4327-83a4-47079293a1bf', '2027-01-02 18:18:51.453215+00', '2027-01-02 19:18:51.540393+00', NULL, NULL, 5623908989558013046, 7, 0, false, 'each-cancelled', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve"},{"step":"sleep"},{"step":"prepare","effect":"yes","branches":[{"steps":[{"step":"label","effect":"yes"}]},{"steps":[{"step":"pack"}]}]},{"step":"lines","phase":"open","branches":[{"item":{"SKU":"a","Picked":"ok"},"steps":[{"step":"pick[0]","effect":"yes"}]},{"item":{"SKU":"b","Picked":""},"steps":[{"step":"pick[1]","phase":"waiting","effect":"maybe","due":"2027-01-02T19:18:51.540393Z","begun":true,"command":"234add3f-6567-8f3a-b8f7-960659624a7c"}]}]}]}', NULL, '{}'),
	('9451108f-d6ad-4f1b-8d5a-3ec4f1f4f1ab', '2027-01-02 18:18:51.45487+00', NULL, NULL, '2027-01-02 18:18:51.558682+00', 5623908989558013046, 7, 1, false, 'compensated', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'compensated', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","undoing":true,"effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","undoing":true,"effect":"yes","begun":true},{"step":"charge","undoing":true,"effect":"yes","begun":true,"calls":2},{"step":"approve"}],"cause":{"step":"approve","event":"refused","detail":"not approved"}}', NULL, '{}'),
	('fed8eb78-6971-4b09-832e-87fb55f95418', '2027-01-02 18:18:51.455562+00', '2027-01-02 18:18:54.34787+00', NULL, NULL, 5623908989558013046, 8, 1, false, 'undo-failing', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'compensating', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","phase":"ready","undoing":true,"effect":"yes","due":"2027-01-02T18:18:54.347869766Z","begun":true,"failures":2,"failure":{"step":"charge","undo":true,"event":"failed","detail":"out of order"},"calls":3},{"step":"approve"}],"cause":{"step":"approve","event":"refused","detail":"not approved"}}', NULL, '{}'),
	('dfef317d-6d09-4760-9e5a-47a13654a70e', '2027-01-02 18:18:51.444037+00', NULL, NULL, '2027-01-02 18:18:51.553075+00', 5623908989558013046, 8, 0, true, 'completed', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'completed', '{"Waits":"","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":"ok"},{"SKU":"b","Picked":"ok"}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve"},{"step":"sleep"},{"step":"prepare","effect":"yes","branches":[{"steps":[{"step":"label","effect":"yes"}]},{"steps":[{"step":"pack"}]}]},{"step":"lines","effect":"yes","branches":[{"item":{"SKU":"a","Picked":"ok"},"steps":[{"step":"pick[0]","effect":"yes"}]},{"item":{"SKU":"b","Picked":"ok"},"steps":[{"step":"pick[1]","effect":"yes"}]}]},{"step":"point of no return","effect":"yes"},{"step":"confirm","effect":"yes"}],"committed":true}', NULL, '{}'),
	('e9b6a642-69b6-4d96-9aa2-69eb8a2e6cc5', '2027-01-02 18:18:53.007022+00', '2027-01-02 19:18:53.008+00', NULL, NULL, 5623908989558013046, 3, 0, false, 'command-unsent', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","phase":"waiting","effect":"maybe","due":"2027-01-02T19:18:53.008Z","begun":true,"command":"0b614978-87e4-86d8-8a2c-1c0cf03073ac"}]}', NULL, '{}'),
	('3220cc95-25a4-45d9-9f57-fbb83c64733b', '2027-01-02 18:18:54.137434+00', '2027-01-02 18:18:54.137434+00', NULL, NULL, 5623908989558013046, 1, 0, false, 'local-running', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","phase":"ready"}]}', NULL, '{}'),
	('f31899e6-67cc-475b-941f-cd126a2f2379', '2027-01-02 18:18:54.158302+00', '2027-01-02 18:18:54.158302+00', NULL, NULL, 5623908989558013046, 0, 0, false, 'new', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{}', NULL, '{}'),
	('2fcf0d27-c71a-4709-b13c-6351e251edd7', '2027-01-02 18:18:51.449685+00', '2027-01-02 18:18:55.160478+00', NULL, NULL, 5623908989558013046, 4, 0, false, 'local-failing', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","phase":"ready","due":"2027-01-02T18:18:55.160477159Z","failures":3,"failure":{"step":"price","event":"failed","detail":"out of order"}}]}', NULL, '{}'),
	('e45357c6-0c0b-4f18-8be5-f2d3fb62c0e2', '2027-01-02 18:18:51.451673+00', '2027-01-02 18:18:58.12868+00', NULL, NULL, 5623908989558013046, 8, 0, false, 'call-failing', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"","Reservation":"ok","Receipt":"","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","phase":"waiting","effect":"maybe","due":"2027-01-02T18:18:58.12868Z","begun":true,"failures":2,"failure":{"step":"charge","event":"failed","detail":"out of order"},"calls":3,"quiet":"2027-01-02T18:18:56.784357Z"}]}', NULL, '{}'),
	('73a2817d-c58a-4638-a2ca-92bdbf885848', '2027-01-02 18:18:51.454162+00', '2027-01-02 18:18:54.158799+00', NULL, NULL, 5623908989558013046, 5, 1, false, 'signal-unseen', 'checkout.v1', 'open: local, undo
price: local
reserve: remote stock Reserve, undo Release
charge: external, undo
approve: wait signal "approved"
sleep: wait
prepare: parallel
prepare/1/label: local
prepare/2/pack: wait signal "packed"
lines: each
lines/1/pick: remote stock Pick, undo Return
point of no return: no-return
confirm: local', 'running', '{"Waits":"approve","Reservation":"ok","Receipt":"ok","Lines":[{"SKU":"a","Picked":""},{"SKU":"b","Picked":""}]}', '{"steps":[{"step":"open","effect":"yes"},{"step":"price","effect":"yes"},{"step":"reserve","effect":"yes"},{"step":"charge","effect":"yes","calls":1},{"step":"approve","phase":"waiting","due":"2027-01-09T18:18:51.541661Z","begun":true}]}', NULL, '{"{\"at\":\"2027-01-02T18:18:54.158799+00:00\",\"subject\":\"signal\",\"name\":\"approved\",\"body\":true}"}');
INSERT INTO inorder.set_aside (id, since, times, digest, consumer, topic, reason, uuid, headers, payload) VALUES
	(1, '2027-01-02 18:18:51.447558+00', 1, '\004$\361\345X\272\001\343/ou\255\224\012\203E\034z\254\026\336\313\205G\226\316\241\012a\321\351\225', 'billing', 'order', 'message is not an inorder event: header aggregate_type is missing', 'foreign', '{}', 'not an event');
INSERT INTO inorder.shards (shard, owner, swept_at, reconciled_at) VALUES
	(0, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(1, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(2, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(3, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(4, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(5, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(6, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(7, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(8, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(9, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(10, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(11, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(12, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(13, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(14, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(15, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(16, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(17, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(18, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(19, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(20, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(21, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(22, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(23, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(24, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(25, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(26, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(27, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(28, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(29, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(30, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00'),
	(31, 'vm-17552-IFNQ5DE2', '2027-01-02 18:18:47.261923+00', '2027-01-02 18:18:47.261923+00');
INSERT INTO public.deferred (saga, command) VALUES
	('reply-unsent', 'dae1fc25-2dc1-8ff3-a383-ec7fa077a51a'),
	('reply-deferred', 'b0125aee-6901-8bb7-81cc-1e2ebf02f142'),
	('sleeping', '8cfcbea6-2721-8497-8a35-cb0de25f5067'),
	('each-deferred', '91484667-c4a6-8f51-902c-08403bb2e6ef'),
	('each-cancelled', '234add3f-6567-8f3a-b8f7-960659624a7c'),
	('undo-deferred', 'a8bcf0bb-addc-8791-bb8c-004d4cb0c900');
INSERT INTO public.effects (n, subject, what, key) VALUES
	(1, 'order published', '1', NULL),
	(2, 'order published', '2', NULL),
	(3, 'order adopted', '1', NULL),
	(4, 'order adopted', '2', NULL),
	(5, 'order forked', '1', NULL),
	(6, 'order given-id', '1', NULL),
	(7, 'order forked', '2', NULL),
	(8, 'saga completed', 'open', NULL),
	(9, 'saga completed', 'price', NULL),
	(10, 'saga refused', 'open', NULL),
	(11, 'saga refused', 'price', NULL),
	(12, 'saga local-failing', 'open', NULL),
	(13, 'saga reply-deferred', 'open', NULL),
	(14, 'saga reply-deferred', 'price', NULL),
	(15, 'saga reply-unsent', 'open', NULL),
	(16, 'saga reply-unsent', 'price', NULL),
	(17, 'saga call-failing', 'open', NULL),
	(18, 'saga call-failing', 'price', NULL),
	(19, 'saga each-deferred', 'open', NULL),
	(20, 'saga each-deferred', 'price', NULL),
	(21, 'saga completed', 'reserve', NULL),
	(22, 'saga each-cancelled', 'open', NULL),
	(23, 'saga each-cancelled', 'price', NULL),
	(24, 'saga stuck-forward', 'open', NULL),
	(25, 'saga reply-unsent', 'reserve', NULL),
	(26, 'saga each-deferred', 'reserve', NULL),
	(27, 'saga stuck-forward', 'price', NULL),
	(28, 'saga call-failing', 'reserve', NULL),
	(29, 'saga waiting', 'open', NULL),
	(30, 'saga waiting', 'price', NULL),
	(31, 'saga reply-deferred', 'reserve', NULL),
	(32, 'saga each-cancelled', 'reserve', NULL),
	(33, 'saga signal-unseen', 'open', NULL),
	(34, 'saga stuck-forward', 'reserve', NULL),
	(35, 'saga signal-unseen', 'price', NULL),
	(36, 'saga cancel-unseen', 'open', NULL),
	(37, 'saga cancel-unseen', 'price', NULL),
	(38, 'saga waiting', 'reserve', NULL),
	(39, 'saga compensated', 'open', NULL),
	(40, 'saga compensated', 'price', NULL),
	(41, 'saga undo-deferred', 'open', NULL),
	(42, 'saga undo-deferred', 'price', NULL),
	(43, 'saga undo-failing', 'open', NULL),
	(44, 'saga undo-failing', 'price', NULL),
	(45, 'saga cancel-unseen', 'reserve', NULL),
	(46, 'saga signal-unseen', 'reserve', NULL),
	(47, 'saga compensated', 'reserve', NULL),
	(48, 'saga stuck-undo', 'open', NULL),
	(49, 'saga stuck-undo', 'price', NULL),
	(50, 'saga signal-early', 'open', NULL),
	(51, 'saga undo-deferred', 'reserve', NULL),
	(52, 'saga undo-failing', 'reserve', NULL),
	(53, 'saga parallel', 'open', NULL),
	(54, 'saga parallel', 'price', NULL),
	(55, 'saga stuck-undo', 'reserve', NULL),
	(56, 'saga sleeping', 'open', NULL),
	(57, 'saga sleeping', 'price', NULL),
	(58, 'saga parallel', 'reserve', NULL),
	(59, 'saga refused', 'close', NULL),
	(60, 'saga completed', 'charge', '8d6793f7-077d-8d8e-ae02-4a0351147099'),
	(61, 'saga sleeping', 'reserve', NULL),
	(62, 'saga each-deferred', 'charge', '1a86bfed-46ff-8529-9c2c-c371d6fbedf5'),
	(63, 'saga call-failing', 'charge', 'b6c0005b-d34a-8371-b544-34b9884a9301'),
	(64, 'saga stuck-forward', 'charge', '3f92e50f-b9b5-8acb-92ea-9cff3f5c9a0d'),
	(65, 'saga each-cancelled', 'charge', '6ecd9a4a-4692-833b-8042-19ee79ca138e'),
	(66, 'saga compensated', 'charge', '5b76039e-4cc2-89d9-ae69-0df4934bf426'),
	(67, 'saga waiting', 'charge', '9881594c-a082-8016-9218-f044e9bb06b4'),
	(68, 'saga signal-unseen', 'charge', 'c2b2a58e-0fb8-8a74-83f7-4db8f4ff7803'),
	(69, 'saga undo-failing', 'charge', '880f58f5-b598-8e77-a7fb-dcd9b69dc3d2'),
	(70, 'saga completed', 'label', NULL),
	(71, 'saga undo-deferred', 'charge', 'e4fe4b8a-7193-8b12-9314-ca909caaab4c'),
	(72, 'saga each-deferred', 'label', NULL),
	(73, 'saga cancel-unseen', 'charge', 'c27f8d51-3060-848f-b28b-ea32bc9fbe78'),
	(74, 'saga stuck-undo', 'charge', '24746536-03b5-87af-9791-23d629c627d3'),
	(75, 'saga parallel', 'charge', 'beaf6e07-e580-8f63-aee3-80912824b554'),
	(76, 'saga stuck-forward', 'label', NULL),
	(77, 'saga completed', 'pick a', NULL),
	(78, 'saga each-cancelled', 'label', NULL),
	(79, 'saga each-deferred', 'pick a', NULL),
	(80, 'saga compensated', 'refund', '93763c64-8eac-8098-9589-27043719af35'),
	(81, 'saga completed', 'pick b', NULL),
	(82, 'saga each-deferred', 'pick b', NULL),
	(83, 'saga parallel', 'label', NULL),
	(84, 'saga stuck-undo', 'refund', 'b071e365-30f5-8cf3-8a19-7b4e93d3fd32'),
	(85, 'saga undo-failing', 'refund', 'c706a205-6846-8af9-a0bb-401737d81a2e'),
	(86, 'saga undo-deferred', 'refund', 'd7fa3230-3732-8d5b-8167-e204a191365e'),
	(87, 'saga stuck-forward', 'pick a', NULL),
	(88, 'saga each-cancelled', 'pick a', NULL),
	(89, 'saga stuck-forward', 'pick b', NULL),
	(90, 'saga each-cancelled', 'pick b', NULL),
	(91, 'saga compensated', 'release', NULL),
	(92, 'saga stuck-undo', 'release', NULL),
	(93, 'saga completed', 'confirm', NULL),
	(94, 'saga undo-deferred', 'release', NULL),
	(95, 'order completed', 'confirmed', NULL),
	(96, 'saga compensated', 'close', NULL),
	(99, 'saga sleeping', 'charge', '606eaf45-08fb-8578-b195-dff6b0e2a3fa'),
	(100, 'saga command-unsent', 'open', NULL),
	(101, 'saga command-unsent', 'price', NULL),
	(103, 'saga local-running', 'open', NULL);
SELECT pg_catalog.setval('inorder.audit_id_seq', 2, true);
SELECT pg_catalog.setval('inorder.events_seq_seq', 448, true);
SELECT pg_catalog.setval('inorder.notified', 1, false);
SELECT pg_catalog.setval('inorder.set_aside_id_seq', 1, true);
SELECT pg_catalog.setval('public.effects_n_seq', 103, true);
