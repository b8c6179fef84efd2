// Records the system calls of chosen processes and their offspring. `scripts/ebpf` builds `probes.o` from it.
//
// A call is read at its exit: by then the kernel has paged its arguments in, and a call that seccomp refused has no entry.

#include "kernel.h"
#include "record.h"

// The kernel lends its helpers only to a licence that fits its own.
char licence[] SECTION("license") = "Dual MIT/GPL";

// What to copy for each argument. `calls.rs` fills the table.
enum Shape { NOTHING, TEXT, DESCRIPTOR, SOCKET_ADDRESS, STRUCTURE, BUFFER, MESSAGE, MESSAGES, WORDS, VECTORS };
enum Flag { IS_REPORTED = 1, IS_TIMED = 2, GIVES_DESCRIPTOR = 4, OPENS = 8, READS = 16, WRITES = 32 };
enum { MAX_CALLS = 512, MAX_PAYLOAD = 512, MAX_ADDRESS = 112, STRUCTURE_BYTES = 24 };
enum { MAX_MESSAGES = 16, MAX_WORDS = 128, MAX_CHUNKS = 64, MAX_VECTORS = 64 };
enum { DNS_PORT_ON_THE_WIRE = 53 << 8, TLS_HANDSHAKE = 0x0316 };

struct call { u8 shapes[6], flags, data_shape; };

MAP(calls, MAP_ARRAY, MAX_CALLS, u32, struct call);
// Each one's tree, by its id in the loader's pid namespace.
MAP(processes, MAP_HASH, 65536, u32, u32);
MAP(start_times, MAP_LRU_HASH, 4096, u64, u64);

// The device and inode of the loader's pid namespace.
const volatile u64 namespace_file[2];
// Where `pt_regs` has the six arguments, then the call's number.
const volatile u64 registers[7];
volatile u64 own_namespace, own_level;

INLINE struct upid_copy id_at(struct pid *pid, u64 level) {
  struct upid_copy id;
  read_kernel(&id, sizeof id, (void *)pid + OFFSET_OF(pid->numbers) + level * sizeof id);
  return id;
}

// 0 for a task that the loader cannot see.
INLINE u32 id_of(struct task_struct *task) {
  struct pid *pid = READ(task->thread_pid);
  if (READ(pid->level) < own_level) return 0;
  struct upid_copy id = id_at(pid, own_level);
  return (u64)id.namespace == own_namespace ? id.id : 0;
}

// The loader's own next call teaches this its namespace.
GLOBAL int current_process(void) {
  if (own_namespace) return own_level ? id_of(READ(current_task()->group_leader)) : current_ids() >> 32;
  u64 ids;
  if (ids_in_namespace(namespace_file[0], namespace_file[1], &ids, sizeof ids)) return 0;
  struct pid *pid = READ(current_task()->thread_pid);
  own_level = READ(pid->level);
  own_namespace = (u64)id_at(pid, own_level).namespace;
  return 0;
}

INLINE struct record *begin(u32 slot, u32 kind, u32 process, u32 tree) {
  struct record *record = map_lookup(&records, &slot);
  if (!record) return 0;
  record->length = sizeof(struct header);
  u32 thread = own_level ? id_of(current_task()) : current_ids();
  record->header = (struct header){.time = monotonic_time(), .tree = tree, .thread = thread, .process = process, .kind = kind};
  return record;
}

GLOBAL int add_message(u32 position, u64 address) {
  struct msghdr message;
  struct iovec first = {};
  if (read_user(&message, sizeof message, address)) return -1;
  if (message.name) add_bytes(OF_CALL, ADDRESS, position, message.name, message.name_length & 0x7f);
  if (message.vector_count) read_user(&first, sizeof first, message.vectors);
  return add_bytes(OF_CALL, BYTES, position, first.base, first.length < MAX_PAYLOAD ? first.length : MAX_PAYLOAD);
}

GLOBAL int add_argument(u32 shape, u32 position, u64 value, u64 next) {
  switch (shape) {
  case TEXT: return add_text(OF_CALL, position, value, 0);
  case DESCRIPTOR: return add_descriptor(OF_CALL, position, value);
  case SOCKET_ADDRESS: return value ? add_bytes(OF_CALL, ADDRESS, position, value, (u32)next < MAX_ADDRESS ? (u32)next : MAX_ADDRESS) : 0;
  case STRUCTURE: return add_bytes(OF_CALL, ADDRESS, position, value, STRUCTURE_BYTES);
  case BUFFER: return add_bytes(OF_CALL, BYTES, position, value, next < MAX_PAYLOAD ? next : MAX_PAYLOAD);
  case MESSAGE: return add_message(position, value);
  case MESSAGES:
    _Pragma("nounroll") for (u32 at = 0; at < MAX_MESSAGES && at < (u32)next; at++)
      add_message(position, value + at * sizeof(struct mmsghdr));
    return 0;
  case WORDS:
    _Pragma("nounroll") for (u32 at = 0; at < MAX_WORDS; at++) {
      u64 word;
      if (read_user(&word, sizeof word, value + at * sizeof word) || !word || add_text(OF_CALL, position, word, 0)) break;
    }
  }
  return 0;
}

// One record for each chunk. Of too many, the last is sent too, and its result says how many bytes went before it unseen.
GLOBAL int submit_data(u64 address, u64 length) {
  u32 slot = OF_CALL;
  struct record *record = map_lookup(&records, &slot);
  if (!record) return 0;
  const u64 start = sizeof(struct header) + sizeof(struct field) + sizeof(struct inode_facts);
  struct field *field = (struct field *)(record->bytes + start);
  _Pragma("nounroll") for (int chunk = 1; chunk <= MAX_CHUNKS; chunk++) {
    u64 skipped = chunk == MAX_CHUNKS && length > CHUNK ? length - CHUNK : 0;
    volatile u64 unbounded = length - skipped;
    u64 size = unbounded;
    if (size > CHUNK) size = CHUNK;
    record->header.result = read_user(field + 1, size, address + skipped) ? length : skipped;
    *field = (struct field){BYTES, RESULT, size};
    submit(record, start + sizeof *field + size);
    address += size;
    length -= size + skipped;
    if (!length) break;
  }
  return 0;
}

// The server's stdio whole; of a socket only a TLS greeting, or what may be DNS.
GLOBAL int report_data(u32 shape, u32 writes, u64 total) {
  u32 slot = OF_CALL;
  struct record *record = map_lookup(&records, &slot);
  struct tree *tree = record ? map_lookup(&trees, &record->header.tree) : 0;
  struct file *file = tree && tree->streams[1] ? file_of(record->header.arguments[0]) : 0;
  if (!file) return 0;
  struct inode_facts facts;
  learn_facts(&facts, file);
  u64 *stream = tree->streams + (writes ? 2 : 0);
  int is_stdio = facts.device == stream[0] && facts.number == stream[1];
  int may_be_dns = facts.type == SOCK_DGRAM && (facts.peer_port == DNS_PORT_ON_THE_WIRE || !facts.peer_port);
  if (!is_stdio && ((facts.family != AF_INET && facts.family != AF_INET6) || (!writes && !may_be_dns))) return 0;
  record->header.kind = is_stdio ? (writes ? OUTPUT : INPUT) : writes ? SENT : RECEIVED;
  record->length = sizeof(struct header);
  add_facts(OF_CALL, 0, &facts);

  struct msghdr message = {.vectors = record->header.arguments[1], .vector_count = record->header.arguments[2]};
  if (shape == MESSAGE) read_user(&message, sizeof message, record->header.arguments[1]);
  struct iovec part = {message.vectors, total};
  if (shape != BUFFER) read_user(&part, sizeof part, message.vectors);
  if (!is_stdio) {
    u16 start = 0;
    read_user(&start, sizeof start, part.base);
    total = part.length < total ? part.length : total;
    return submit_data(part.base, !may_be_dns && start != TLS_HANDSHAKE ? 0 : total < CHUNK ? total : CHUNK);
  }
  volatile u64 left = total;
  _Pragma("nounroll") for (u64 at = 1; at <= MAX_VECTORS; at++) {
    u64 size = left;
    if (part.length < size) size = part.length;
    submit_data(part.base, size);
    left -= size;
    if (!left || read_user(&part, sizeof part, message.vectors + at * sizeof part)) break;
  }
  if (left) count_loss(record->header.tree);
  return 0;
}

// A peer can act on a call before it returns, so those on sockets get the time of their entry.
SECTION("raw_tracepoint/sys_enter") int sys_enter(u64 *context) {
  u32 number = context[1];
  struct call *call = map_lookup(&calls, &number);
  if (!call || !(call->flags & IS_TIMED)) return 0;
  u32 process = current_process();
  if (!map_lookup(&processes, &process)) return 0;
  u64 thread = current_ids(), now = monotonic_time();
  map_update(&start_times, &thread, &now, 0);
  return 0;
}

SECTION("raw_tracepoint/sys_exit") int sys_exit(u64 *context) {
  u32 process = current_process(), number;
  u32 *tree = map_lookup(&processes, &process);
  if (!tree) return 0;
  void *saved = (void *)context[0];
  s64 result = context[1];
  read_kernel(&number, sizeof number, saved + registers[6]);
  struct task_struct *task = current_task();
  int is_foreign = (number & 0xffff0000) == X32_BIT;
  if (EXISTS(task->thread_info.status) && READ(task->thread_info.status) & TS_COMPAT) is_foreign = 1;
  struct call *call = map_lookup(&calls, &number);
  if (!is_foreign && (!call || !call->flags)) return 0;
  struct record *record = begin(OF_CALL, is_foreign ? FOREIGN_CALL : number, process, *tree);
  if (!record) return 0;
  if (is_foreign || !call) {
    submit(record, record->length);
    return 0;
  }
  u64 *arguments = record->header.arguments;
  _Pragma("unroll") for (int at = 0; at < 6; at++) read_kernel(arguments + at, sizeof(u64), saved + registers[at]);
  record->header.result = result;
  if (call->flags & IS_TIMED) {
    u64 thread = current_ids(), *start = map_lookup(&start_times, &thread);
    if (start) record->header.time = *start;
    map_delete(&start_times, &thread);
  }
  if (call->flags & IS_REPORTED) {
    int has_opened = result >= 0 && call->flags & OPENS;
    _Pragma("unroll") for (int at = 0; at < 6; at++) {
      u32 shape = call->shapes[at];
      if (shape && (!has_opened || shape == STRUCTURE)) add_argument(shape, at, arguments[at], at < 5 ? arguments[at + 1] : 0);
    }
    if (result >= 0 && call->flags & GIVES_DESCRIPTOR) add_descriptor(OF_CALL, RESULT, result);
    submit(record, record->length);
  }
  if (result > 0 && call->flags & (READS | WRITES)) report_data(call->data_shape, call->flags & WRITES, result);
  return 0;
}

// This comes before the child runs, so none of its calls is missed.
SECTION("raw_tracepoint/sched_process_fork") int sched_process_fork(u64 *context) {
  u32 process = current_process(), *tree = map_lookup(&processes, &process);
  struct record *record = tree ? begin(OF_SPAWN, SPAWN, process, *tree) : 0;
  if (!record) return 0;
  struct task_struct *child = (void *)context[1];
  struct pid *pid = READ(child->thread_pid);
  u32 id = id_of(child), is_a_thread = READ(child->group_leader) != child;
  if (!is_a_thread && map_update(&processes, &id, &record->header.tree, 0)) count_loss(record->header.tree);
  record->header.arguments[0] = id;
  record->header.arguments[1] = is_a_thread;
  record->header.result = id_at(pid, READ(pid->level)).id;
  submit(record, record->length);
  return 0;
}

// The program as it was named, its words, and its file. The result says whether it is a script.
SECTION("raw_tracepoint/sched_process_exec") int sched_process_exec(u64 *context) {
  u32 process = current_process(), *tree = map_lookup(&processes, &process);
  struct record *record = tree ? begin(OF_EXEC, EXEC, process, *tree) : 0;
  if (!record) return 0;
  struct linux_binprm *program = (void *)context[2];
  struct mm_struct *memory = READ(current_task()->mm);
  record->header.result = READ(program->filename) != READ(program->interp);
  add_text(OF_EXEC, 0, (u64)READ(program->filename), 1);
  add_path(OF_EXEC, RESULT, (u64)&READ(memory->exe_file)->f_path);
  u64 start = READ(memory->arg_start), length = READ(memory->arg_end) - start;
  _Pragma("unroll") for (u64 at = 0; at < CHUNK; at += MAX_TEXT)
    if (at < length) add_bytes(OF_EXEC, BYTES, 1, start + at, length - at);
  submit(record, record->length);
  return 0;
}

// The first argument says whether the process has no thread left.
SECTION("raw_tracepoint/sched_process_exit") int sched_process_exit(u64 *context) {
  u32 process = current_process(), *tree = map_lookup(&processes, &process);
  struct record *record = tree ? begin(OF_END, END, process, *tree) : 0;
  if (!record) return 0;
  struct task_struct *task = current_task();
  record->header.result = READ(task->exit_code);
  record->header.arguments[0] = !READ(READ(task->signal)->live.counter);
  if (record->header.arguments[0]) map_delete(&processes, &process);
  submit(record, record->length);
  return 0;
}
