// What the probes need of the kernel. Each field's offset is set from the running kernel's BTF as they are loaded.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;

#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// The verifier checks a global function once, however many paths lead to it.
#define GLOBAL __attribute__((noinline))

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const map_delete)(void *map, const void *key) = (void *)3;
static u64 (*const monotonic_time)(void) = (void *)5;
static u64 (*const current_ids)(void) = (void *)14;
static struct task_struct *(*const current_task)(void) = (void *)35;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const read_user_text)(void *to, u32 size, u64 from) = (void *)114;
static long (*const read_kernel_text)(void *to, u32 size, const void *from) = (void *)115;
static long (*const ids_in_namespace)(u64 device, u64 inode, void *ids, u32 size) = (void *)120;
static long (*const ring_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PER_CPU_ARRAY = 6, MAP_LRU_HASH = 9, MAP_RING = 27 };
enum { RING_NO_WAKEUP = 1 };
enum { AT_FDCWD = -100, AF_INET = 2, AF_INET6 = 10, SOCK_DGRAM = 2, EINPROGRESS = 115 };
enum { S_IFMT = 0170000, S_IFSOCK = 0140000 };
// x86: the call came by `int 0x80`, or is one of x32. Both number their calls differently.
enum { TS_COMPAT = 2, X32_BIT = 0x40000000 };

#define MAP(name, map_type, size, Key, Value) \
  struct {                                    \
    int (*type)[map_type];                    \
    int (*max_entries)[size];                 \
    Key *key;                                 \
    Value *value;                             \
  } name SECTION(".maps")

#define READ(field)                               \
  ({                                              \
    typeof(field) copy;                           \
    read_kernel(&copy, sizeof copy, &(field));    \
    copy;                                         \
  })
#define OFFSET_OF(field) __builtin_preserve_field_info(field, 0)
#define EXISTS(field) __builtin_preserve_field_info(field, 2)

struct upid_copy { int id; void *namespace; };
struct iovec { u64 base, length; };
struct msghdr { u64 name; u32 name_length; u64 vectors, vector_count, control, control_length, flags; };
struct mmsghdr { struct msghdr message; u64 length; };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct qstr { const unsigned char *name; };
struct dentry { struct dentry *d_parent; struct qstr d_name; };
struct vfsmount { struct dentry *mnt_root; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct super_block { u32 s_dev; };
struct inode { u16 i_mode; unsigned long i_ino; struct super_block *i_sb; };
struct file { struct path f_path; struct inode *f_inode; void *private_data; };
struct fdtable { u32 max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root, pwd; };
struct in6_addr { u8 unused; };
struct sock_common { u32 skc_daddr; u16 skc_dport, skc_num, skc_family; struct in6_addr skc_v6_daddr; };
struct socket { short type; struct sock *sk; };
struct upid { int nr; };
struct pid { u32 level; struct upid numbers[1]; };
typedef struct { int counter; } atomic_t;
struct signal_struct { atomic_t live; };
struct mm_struct { unsigned long arg_start, arg_end; struct file *exe_file; };
struct thread_info { u32 status; };
struct linux_binprm { const char *filename, *interp; };
struct task_struct {
  struct thread_info thread_info;
  struct task_struct *group_leader;
  struct pid *thread_pid;
  struct signal_struct *signal;
  struct fs_struct *fs;
  struct files_struct *files;
  struct mm_struct *mm;
  int exit_code;
};
#pragma clang attribute pop
