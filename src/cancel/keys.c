#include "cancel/keys.h"

#include "auth/crypto.h"
#include "link/client.h"
#include "pool/worker.h"
#include "wire/build.h"

#undef HASH_KEYCMP
#define HASH_KEYCMP(a, b, len) (!crypto_equal((a), (b), (len)))

enum { HOP_BYTE = 7, HOP_MASK = 3, TAIL_SIZE = CANCEL_LONG_KEY_SIZE - CANCEL_KEY_SIZE, KEYS_DRAWN = 64 };

struct client_cancel {
	UT_hash_handle hh; /* guarded by the table's lock */
	struct client *client;
	uint8_t worker, len;
	uint8_t key[]; /* the table knows it by its first CANCEL_KEY_SIZE bytes */
};

/* Guards the table. A client leaves it, on its own worker, before it is freed. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct client_cancel *table;

int key_peer(const struct cancel_key *key)
{
	return key->bytes[1] | key->bytes[2] << 8;
}

bool key_take_hop(struct cancel_key *key)
{
	if (!(key->bytes[HOP_BYTE] & HOP_MASK))
		return false;
	key->bytes[HOP_BYTE]--;
	return true;
}

void key_restore_hops(struct cancel_key *key)
{
	key->bytes[HOP_BYTE] |= HOP_MASK;
}

/* Asking for random bytes costs a quarter of the instructions of a login, however few they are. */
static bool take_random(uint8_t *key)
{
	static _Thread_local uint8_t drawn[KEYS_DRAWN][CANCEL_KEY_SIZE];
	static _Thread_local size_t left;

	if (!left && !crypto_random(drawn, sizeof drawn))
		return false;
	left = (left ? left : KEYS_DRAWN) - 1;
	memcpy(key, drawn[left], CANCEL_KEY_SIZE);
	crypto_wipe(drawn[left], CANCEL_KEY_SIZE);
	return true;
}

static bool draw_key(uint8_t *key, int peer_id)
{
	if (!take_random(key))
		return false;
	key[0] &= INT8_MAX;
	if (peer_id) {
		key[1] = (uint8_t)peer_id;
		key[2] = (uint8_t)(peer_id >> 8);
		key[HOP_BYTE] |= HOP_MASK;
	}
	return true;
}

static struct client_cancel *find_locked(const uint8_t *key)
{
	struct client_cancel *entry;

	HASH_FIND(hh, table, key, CANCEL_KEY_SIZE, entry);
	return entry;
}

static bool add_unique(struct client_cancel *entry)
{
	bool taken = true, added = false;

	while (taken) {
		if (!draw_key(entry->key, worker_settings()->peer_id))
			return false;
		pthread_mutex_lock(&lock);
		taken = find_locked(entry->key);
		if (!taken)
			HASH_ADD(hh, table, key, CANCEL_KEY_SIZE, entry);
		added = entry->hh.tbl;
		pthread_mutex_unlock(&lock);
	}
	return added;
}

static struct client_cancel *entry_new(struct client *client)
{
	size_t len = client->long_key ? CANCEL_LONG_KEY_SIZE : CANCEL_KEY_SIZE;
	struct client_cancel *entry = calloc(1, sizeof *entry + len);

	if (entry)
		*entry = (struct client_cancel){
			.client = client, .worker = (uint8_t)this_worker->index, .len = (uint8_t)len};
	return entry;
}

bool cancel_register(struct client *client)
{
	struct client_cancel *entry = entry_new(client);

	if (!entry || (client->long_key && !crypto_random(entry->key + CANCEL_KEY_SIZE, TAIL_SIZE)) ||
	    !add_unique(entry)) {
		free(entry);
		return false;
	}
	client->cancel = entry;

	struct buf *out = client_output(client);
	size_t mark = message_begin(out, 'K');
	buf_add(out, entry->key, entry->len);
	message_end(out, mark);
	return true;
}

void cancel_put_client(struct buf *out, const struct client *client)
{
	put_counted(out, client->cancel->key, client->cancel->len);
}

void cancel_read_client(struct reader *in, struct client *client)
{
	struct client_cancel *entry = entry_new(client);
	bool added = false;

	if (entry && read_counted(in, entry->key, entry->len) == entry->len) {
		pthread_mutex_lock(&lock);
		HASH_ADD(hh, table, key, CANCEL_KEY_SIZE, entry);
		added = entry->hh.tbl;
		pthread_mutex_unlock(&lock);
	}
	in->failed |= !added;
	if (added)
		client->cancel = entry;
	else
		free(entry);
}

void cancel_unregister(struct client *client)
{
	if (!client->cancel)
		return;
	pthread_mutex_lock(&lock);
	HASH_DELETE(hh, table, client->cancel);
	pthread_mutex_unlock(&lock);
	free(client->cancel);
	client->cancel = NULL;
}

/* Only the worker that is named in *worker may follow the result. */
static struct client_cancel *find(const struct cancel_key *key, int *worker)
{
	*worker = -1;
	pthread_mutex_lock(&lock);
	struct client_cancel *entry = find_locked(key->bytes);
	if (entry && entry->len == key->len && crypto_equal(entry->key, key->bytes, key->len))
		*worker = entry->worker;
	pthread_mutex_unlock(&lock);
	return entry;
}

int key_find_worker(const struct cancel_key *key)
{
	int worker;

	find(key, &worker);
	return worker;
}

struct client *key_find_client(const struct cancel_key *key)
{
	int worker;
	struct client_cancel *entry = find(key, &worker);

	return worker == (int)this_worker->index ? entry->client : NULL;
}

const uint8_t *cancel_process_id(const struct client *client)
{
	return client->cancel->key;
}
