// Builds one record: a header, then fields. `record.rs` reads it, and has the same layout.

enum Kind { SPAWN = 1024, EXEC, END, FOREIGN_CALL, INPUT, OUTPUT, SENT, RECEIVED };
enum Content { BYTES, PATH, INODE, ADDRESS };
// A field's position is an argument's, or this.
enum { RESULT = 6 };
enum { MAX_TEXT = 4096, MAX_NAME = 256, MAX_DEPTH = 128, MAX_FIELDS_END = 24 << 10, CHUNK = 16 << 10 };

struct header {
  u64 time;
  u64 arguments[6];
  s64 result;
  u32 tree, thread, process, kind;
};

struct field { u8 content, position; u16 length; };

struct inode_facts {
  u64 number;
  u32 device;
  u16 mode, family, type, local_port;
  // As on the wire.
  u16 peer_port, unused;
  u8 peer[16];
};

struct record {
  u64 length;
  union {
    struct header header;
    u8 bytes[MAX_FIELDS_END + 2 * MAX_TEXT - 16];
  };
};

// A server and its offspring. `streams` are the device and inode of its input, then of its output, if they are read.
struct tree { u64 lost; u64 streams[4]; };

// One program may preempt another, so each has its own record.
enum Slot { OF_CALL, OF_SPAWN, OF_EXEC, OF_END, SLOTS };
MAP(records, MAP_PER_CPU_ARRAY, SLOTS, u32, struct record);
MAP(trees, MAP_HASH, 4096, u32, struct tree);
struct {
  int (*type)[MAP_RING];
  int (*max_entries)[32 << 20];
} ring SECTION(".maps");

INLINE void count_loss(u32 number) {
  struct tree *tree = map_lookup(&trees, &number);
  if (tree) __sync_fetch_and_add(&tree->lost, 1);
}

// Waking the reader would cost more than all else here, so it looks by itself.
INLINE void submit(struct record *record, u64 length) {
  if (length > sizeof record->bytes || ring_output(&ring, record->bytes, length, RING_NO_WAKEUP))
    count_loss(record->header.tree);
}

// The next field, with room for MAX_TEXT bytes. It counts once it is finished.
INLINE struct field *next_field(struct record *record) {
  u64 at = record ? record->length : MAX_FIELDS_END;
  return at < MAX_FIELDS_END ? (struct field *)(record->bytes + at) : 0;
}

INLINE int finish_field(struct record *record, struct field *field, u32 content, u32 position, long length) {
  if (length < 0) return -1;
  *field = (struct field){content, position, length};
  record->length += sizeof *field + length;
  return 0;
}

GLOBAL int add_bytes(u32 slot, u32 content, u32 position, u64 address, u64 length) {
  struct record *record = map_lookup(&records, &slot);
  struct field *field = next_field(record);
  if (!field) return -1;
  if (length > MAX_TEXT) length = MAX_TEXT;
  return finish_field(record, field, content, position, read_user(field + 1, length, address) ? -1 : length);
}

GLOBAL int add_text(u32 slot, u32 position, u64 address, u32 is_kernels) {
  struct record *record = map_lookup(&records, &slot);
  struct field *field = next_field(record);
  if (!field) return -1;
  long length = is_kernels ? read_kernel_text(field + 1, MAX_TEXT, (void *)address) : read_user_text(field + 1, MAX_TEXT, address);
  return finish_field(record, field, BYTES, position, length - 1);
}

// The names from the file up to the process's root, each with its NUL. A path that is too long gives no field.
GLOBAL int add_path(u32 slot, u32 position, u64 address) {
  struct record *record = map_lookup(&records, &slot);
  struct field *field = next_field(record);
  if (!field) return -1;
  struct path *path = (struct path *)address;
  struct fs_struct *fs = READ(current_task()->fs);
  struct dentry *dentry = READ(path->dentry), *root = READ(fs->root.dentry);
  struct vfsmount *mounted = READ(path->mnt), *root_mounted = READ(fs->root.mnt);
  struct dentry *top = READ(mounted->mnt_root);
  // Kept in memory, where the verifier does not follow each of its values.
  volatile u16 *length = &field->length;
  *length = 0;
  _Pragma("nounroll") for (int depth = 0; depth < MAX_DEPTH; depth++) {
    if (dentry == root && mounted == root_mounted) return finish_field(record, field, PATH, position, *length);
    if (dentry == top) {
      struct mount *mount = (void *)mounted - OFFSET_OF(((struct mount *)0)->mnt);
      struct mount *parent = READ(mount->mnt_parent);
      if (parent == mount) return finish_field(record, field, PATH, position, *length);
      dentry = READ(mount->mnt_mountpoint);
      mounted = (void *)parent + OFFSET_OF(parent->mnt);
      top = READ(mounted->mnt_root);
      continue;
    }
    u64 at = *length;
    if (at > MAX_TEXT) return -1;
    *length = at + read_kernel_text((u8 *)(field + 1) + at, MAX_NAME, READ(dentry->d_name.name));
    struct dentry *parent = READ(dentry->d_parent);
    // A file in memory has a name and no folder.
    if (parent == dentry) return finish_field(record, field, PATH, position, *length);
    dentry = parent;
  }
  return -1;
}

INLINE struct file *file_of(u32 descriptor) {
  struct fdtable *table = READ(READ(current_task()->files)->fdt);
  return descriptor < READ(table->max_fds) ? READ(*(READ(table->fd) + descriptor)) : 0;
}

INLINE void learn_facts(struct inode_facts *facts, struct file *file) {
  struct inode *inode = READ(file->f_inode);
  *facts = (struct inode_facts){READ(inode->i_ino), READ(READ(inode->i_sb)->s_dev), READ(inode->i_mode)};
  if ((facts->mode & S_IFMT) != S_IFSOCK) return;
  struct socket *socket = READ(file->private_data);
  struct sock_common *common = (void *)READ(socket->sk);
  facts->type = READ(socket->type);
  facts->family = READ(common->skc_family);
  facts->local_port = READ(common->skc_num);
  facts->peer_port = READ(common->skc_dport);
  if (facts->family == AF_INET) read_kernel(facts->peer, 4, &common->skc_daddr);
  if (facts->family == AF_INET6 && EXISTS(common->skc_v6_daddr)) read_kernel(facts->peer, 16, &common->skc_v6_daddr);
}

INLINE int add_facts(u32 slot, u32 position, struct inode_facts *facts) {
  struct record *record = map_lookup(&records, &slot);
  struct field *field = next_field(record);
  if (!field) return -1;
  read_kernel(field + 1, sizeof *facts, facts);
  return finish_field(record, field, INODE, position, sizeof *facts);
}

// What the kernel has open, whatever the process's memory says by now.
GLOBAL int add_descriptor(u32 slot, u32 position, int descriptor) {
  if (descriptor == AT_FDCWD) return add_path(slot, position, (u64)&READ(current_task()->fs)->pwd);
  struct file *file = file_of(descriptor);
  if (!file) return -1;
  struct inode_facts facts;
  learn_facts(&facts, file);
  add_facts(slot, position, &facts);
  return (facts.mode & S_IFMT) == S_IFSOCK ? 0 : add_path(slot, position, (u64)&file->f_path);
}
